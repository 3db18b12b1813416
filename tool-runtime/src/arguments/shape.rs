//! The plain schemas that the guard can check while the text is being read.
//!
//! A shape may refuse what its schema allows, which costs a trip the slow way. It must never
//! allow what its schema refuses, so a schema with any keyword not listed here has no shape.

use std::ops::RangeInclusive;

use serde_json::Value;

use super::types::Types;

/// Keywords that say nothing about what is valid.
pub(super) const ANNOTATIONS: [&str; 8] =
    ["title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "$comment"];

#[derive(Debug)]
pub(super) struct Shape {
    pub(super) types: Types,
    /// The strings of an `enum`.
    options: Option<Vec<String>>,
    integers: RangeInclusive<i128>,
    fractions: RangeInclusive<f64>,
    characters: RangeInclusive<usize>,
    pub(super) length: RangeInclusive<usize>,
    pub(super) items: Option<Box<Shape>>,
    /// At most 64, so that a set of them is a `u64`.
    pub(super) properties: Vec<(String, Shape)>,
    pub(super) required: u64,
    pub(super) others: Option<Box<Shape>>,
}

pub(super) static ANY: Shape = Shape::any(Types::ALL);
pub(super) static OBJECT: Shape = Shape::any(Types::OBJECT);

/// From here on, an `f64` does not hold every integer.
pub(super) const EXACT: f64 = (1u64 << 53) as f64;

impl Shape {
    const fn any(types: Types) -> Self {
        Self {
            types,
            options: None,
            integers: i128::MIN..=i128::MAX,
            fractions: f64::MIN..=f64::MAX,
            characters: 0..=usize::MAX,
            length: 0..=usize::MAX,
            items: None,
            properties: Vec::new(),
            required: 0,
            others: None,
        }
    }

    pub(super) fn of(schema: &Value) -> Option<Self> {
        let keywords = match schema {
            Value::Bool(allowed) => return Some(Self::any(if *allowed { Types::ALL } else { Types::NONE })),
            schema => schema.as_object()?,
        };
        let mut shape = Self::any(Types::ALL);
        for (keyword, value) in keywords {
            let count = || usize::try_from(value.as_u64()?).ok();
            match keyword.as_str() {
                "type" => shape.types = shape.types & Types::named(value),
                "enum" => {
                    let options = value.as_array()?;
                    let null = if options.contains(&Value::Null) { Types::NULL } else { Types::NONE };
                    shape.types = shape.types & (Types::STRING | null);
                    let strings = options.iter().filter(|option| !option.is_null());
                    shape.options = Some(strings.map(|s| s.as_str().map(str::to_owned)).collect::<Option<_>>()?);
                }
                "minimum" => {
                    shape.integers = whole(value, f64::ceil)?..=*shape.integers.end();
                    shape.fractions = value.as_f64()?..=*shape.fractions.end();
                }
                "maximum" => {
                    shape.integers = *shape.integers.start()..=whole(value, f64::floor)?;
                    shape.fractions = *shape.fractions.start()..=value.as_f64()?;
                }
                "minLength" => shape.characters = count()?..=*shape.characters.end(),
                "maxLength" => shape.characters = *shape.characters.start()..=count()?,
                "minItems" => shape.length = count()?..=*shape.length.end(),
                "maxItems" => shape.length = *shape.length.start()..=count()?,
                "items" => shape.items = Some(Box::new(Self::of(value)?)),
                "additionalProperties" => shape.others = Some(Box::new(Self::of(value)?)),
                "properties" => {
                    for (name, schema) in value.as_object().filter(|all| all.len() <= 64)? {
                        shape.properties.push((name.clone(), Self::of(schema)?));
                    }
                }
                "required" => {}
                other if ANNOTATIONS.contains(&other) => {}
                _ => return None,
            }
        }
        if let Some(required) = keywords.get("required") {
            for name in required.as_array()? {
                shape.required |= 1 << shape.position(name.as_str()?)?;
            }
        }
        Some(shape)
    }

    #[inline]
    pub(super) fn position(&self, key: &str) -> Option<usize> {
        self.properties.iter().position(|(name, _)| same(name.as_bytes(), key.as_bytes()))
    }

    #[inline]
    pub(super) fn allows_integer(&self, value: i128) -> bool {
        self.types.meets(Types::INTEGER) && self.integers.contains(&value)
    }

    /// A float where an integer is due, or one that may have been rounded, goes the slow way.
    #[inline]
    pub(super) fn allows_float(&self, value: f64) -> bool {
        self.types.meets(Types::FRACTION) && value.abs() < EXACT && self.fractions.contains(&value)
    }

    #[inline]
    pub(super) fn allows_string(&self, value: &str) -> bool {
        let free = self.options.is_none() && self.characters == (0..=usize::MAX);
        self.types.meets(Types::STRING) && (free || self.allows_text(value))
    }

    fn allows_text(&self, value: &str) -> bool {
        // A character takes one to four bytes, which mostly settles the length without counting.
        let fits = |count| self.characters.contains(&count);
        self.options.as_ref().is_none_or(|options| options.iter().any(|option| option == value))
            && (fits(value.len()) && fits(value.len().div_ceil(4)) || fits(value.chars().count()))
    }
}

/// `==`, with no call to `memcmp` for the lengths that most names have.
#[inline]
fn same(a: &[u8], b: &[u8]) -> bool {
    fn ends<const N: usize>(name: &[u8]) -> [Option<&[u8; N]>; 2] {
        [name.first_chunk(), name.last_chunk()]
    }
    a.len() == b.len()
        && match a.len() {
            4..=8 => ends::<4>(a) == ends(b),
            9..=16 => ends::<8>(a) == ends(b),
            _ => a == b,
        }
}

fn whole(bound: &Value, round: fn(f64) -> f64) -> Option<i128> {
    let bound = bound.as_number()?;
    bound.as_i128().or_else(|| Some(round(bound.as_f64()?) as i128))
}
