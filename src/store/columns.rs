//! How the model's types are kept in columns.

use jiff::Timestamp;
use rusqlite::{
    Row,
    types::{FromSql, FromSqlError, FromSqlResult, ToSql, ToSqlOutput, ValueRef},
};
use serde::{
    Deserialize,
    de::value::{Error, StrDeserializer},
};

use super::{Alert, attempts::AttemptEnd};
use crate::model::{
    GpuId, ImageId, JobId, JobState, Name, Outcome, Plan, Priority, Removal, SandboxId, StopReason,
    User,
};

fn unwritable(error: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::ToSqlConversionFailure(error.into())
}

/// For types that serialize as one string.
macro_rules! word_columns {
    ($($type:ty),*) => {$(
        impl ToSql for $type {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                let word = serde_json::to_value(self).and_then(String::deserialize);
                word.map(Into::into).map_err(unwritable)
            }
        }

        impl FromSql for $type {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                Self::deserialize(StrDeserializer::<Error>::new(value.as_str()?)).map_err(FromSqlError::other)
            }
        }
    )*};
}

macro_rules! json_columns {
    ($($type:ty),*) => {$(
        impl ToSql for $type {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                serde_json::to_string(self).map(Into::into).map_err(unwritable)
            }
        }

        impl FromSql for $type {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                serde_json::from_str(value.as_str()?).map_err(FromSqlError::other)
            }
        }
    )*};
}

word_columns!(
    JobId, SandboxId, ImageId, GpuId, Name, User, JobState, Priority, StopReason, AttemptEnd,
    Removal
);
json_columns!(Plan, Outcome, Alert);

pub fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

pub fn time(row: &Row, column: &str) -> rusqlite::Result<Timestamp> {
    Timestamp::from_millisecond(row.get(column)?).map_err(|error| FromSqlError::other(error).into())
}
