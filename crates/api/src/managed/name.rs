//! The names of field managers.

use coracle_model::Text;

use crate::validation::Field;

const MAX_BYTES: usize = 128;

/// The manager of a client that names none: its product, such as `kubectl`.
pub fn from_user_agent(user_agent: &str) -> Text {
    let product = user_agent.split('/').next().unwrap_or_default();
    product[..product.floor_char_boundary(MAX_BYTES)].chars().filter(|&character| is_printable(character)).collect()
}

pub fn validate(name: Field) {
    name.must_fit(MAX_BYTES);
    if let Some((position, character)) = name.text().char_indices().find(|&(_, character)| !is_printable(character)) {
        name.invalid(format_args!("invalid character U+{:04X} (at position {position})", u32::from(character)));
    }
}

fn is_printable(character: char) -> bool {
    character == ' ' || !(character.is_control() || character.is_whitespace())
}
