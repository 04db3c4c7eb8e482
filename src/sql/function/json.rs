//! JSON functions.

use crate::error::{Code, Error, Result};
use crate::sql::scalar::Scalar;
use crate::value::json::binary_charset;
use crate::value::{Collation, Datum, Json};

/// A value where argument `number` of `function` must be a document: JSON, or a string that is parsed.
pub fn document(value: &Datum, number: usize, function: &str) -> Result<Json> {
    match (value, value.collation()) {
        (Datum::Json(bytes), _) => Json::decode(bytes),
        (_, Some(Collation::Binary)) => Err(binary_charset()),
        (_, Some(collation)) => Json::parse(&collation.charset().decode(&value.bytes())?).map_err(|malformed| {
            let message = |reason| format!("Invalid JSON text in argument {number} to function {function}: {reason}.");
            malformed.into_error(Code::INVALID_JSON_ARGUMENT, message)
        }),
        (_, None) => {
            let message = format!(
                "Invalid data type for JSON data in argument {number} to function {function}; a JSON string or JSON type is required."
            );
            Err(Error::new(Code::INVALID_JSON_TYPE, message))
        }
    }
}

/// A value as a part of a document, where a string stays a string.
pub fn element(source: &Scalar, value: &Datum) -> Result<Json> {
    match (source, value) {
        (Scalar::Call(call), Datum::Int(number)) if call.is_test() => Ok(Json::Bool(*number != 0)),
        _ => Json::from_datum(value),
    }
}
