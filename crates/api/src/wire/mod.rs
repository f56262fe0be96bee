//! The JSON of Qdrant's requests and answers.
//!
//! Every struct denies unknown fields. Some fields are checked and never read: either they must
//! be empty, or they tune something that Sheaf has no need of.
//!
//! The OpenAPI document is generated from these types, so their doc comments are read by users.

/// Gives a type that parses itself the schema that is written here, or that of another type.
macro_rules! schema {
    ($type:ident, as $other:ty) => {
        schema!($type, |generator| {
            <$other as schemars::JsonSchema>::json_schema(generator)
        });
    };
    ($type:ident, { $($json:tt)* }) => {
        schema!($type, |_generator| schemars::json_schema!({ $($json)* }));
    };
    ($type:ident, |$generator:ident| $schema:expr) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema($generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $schema
            }
        }
    };
}

pub mod alias;
pub mod answer;
pub mod attention;
pub mod budget;
pub mod collection;
mod field;
mod filter;
mod form;
pub mod gnn;
pub mod index;
pub mod job;
mod lacking;
pub mod point;
pub mod query;
mod ranking;
pub mod read;
mod selection;
mod shapes;
pub mod snapshot;
mod tuning;
pub mod update;
mod vector;
