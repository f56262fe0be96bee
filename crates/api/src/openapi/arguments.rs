//! Finds a route's body in its handler's signature, so that the document cannot name another.

use axum::extract::State;
use schemars::{JsonSchema, Schema, SchemaGenerator};

use crate::{
    extract::{Json, JsonOrPacked, Path, Raw},
    reply::Result,
    shared::Recall,
};

#[derive(Clone, Copy)]
pub struct Body {
    /// `None` for bytes of any kind.
    pub schema: Option<fn(&mut SchemaGenerator) -> Schema>,
    pub required: bool,
    pub may_be_packed: bool,
}

impl Body {
    const fn of<T: JsonSchema>(required: bool, may_be_packed: bool) -> Option<Self> {
        Some(Self {
            schema: Some(SchemaGenerator::subschema_for::<T>),
            required,
            may_be_packed,
        })
    }
}

/// An argument of a handler, or the tuple of them that axum's `Handler` is generic over. That
/// starts with a marker, and only its last argument can take the body.
pub trait Arguments {
    const BODY: Option<Body> = None;
    /// Whether it reads the header of [`Recall`], which comes just before the body.
    const RECALL: bool = false;
}

impl Arguments for ((),) {}

impl<M, A: Arguments> Arguments for (M, A) {
    const BODY: Option<Body> = A::BODY;
}

impl<M, A, B: Arguments> Arguments for (M, A, B) {
    const BODY: Option<Body> = B::BODY;
}

impl<M, A, B, C: Arguments> Arguments for (M, A, B, C) {
    const BODY: Option<Body> = C::BODY;
}

impl<M, A, B, D: Arguments> Arguments for (M, A, B, Recall, D) {
    const BODY: Option<Body> = D::BODY;
    const RECALL: bool = true;
}

impl<T> Arguments for State<T> {}

impl<T> Arguments for Path<T> {}

impl Arguments for Raw {
    const BODY: Option<Body> = Some(Body {
        schema: None,
        required: true,
        may_be_packed: false,
    });
}

impl<T: JsonSchema> Arguments for Json<T> {
    const BODY: Option<Body> = Body::of::<T>(true, false);
}

impl<T: JsonSchema> Arguments for Result<Json<T>> {
    const BODY: Option<Body> = Body::of::<T>(true, false);
}

impl<T: JsonSchema> Arguments for Option<Json<T>> {
    const BODY: Option<Body> = Body::of::<T>(false, false);
}

impl<T: JsonSchema> Arguments for JsonOrPacked<T> {
    const BODY: Option<Body> = Body::of::<T>(true, true);
}
