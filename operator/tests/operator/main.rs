//! The operator's decisions, with no cluster. Each snapshot is the story of one index: what was
//! planned, step by step, until nothing was left to do.

mod change;
mod failure;
mod moves;
mod objects;
mod rings;
mod room;
mod start;
mod storage;
mod world;
