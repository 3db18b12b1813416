//! Puts together arguments that Vertex streams as values, each with its JSON path.

use std::collections::HashMap;

use serde_json::Value;

use crate::arguments::Rules;
use crate::llm::Error;
use crate::llm::reading::take_text;
use crate::llm::response::Wire;
use crate::wording::quote;

#[derive(Default)]
pub(super) struct Partial {
    root: Node,
    /// The path of a string of which more is to come.
    open: Option<Vec<Step>>,
    /// A value came twice, or something is missing before one.
    is_damaged: bool,
}

#[derive(Default)]
enum Node {
    #[default]
    Unset,
    String(String),
    /// The JSON of a number, a bool or `null`.
    Literal(String),
    Array(Vec<Node>),
    /// The members in their order, and the position of each by its key.
    Object(Vec<(String, Node)>, HashMap<String, usize>),
}

#[derive(PartialEq)]
enum Step {
    Key(String),
    Index(usize),
}

impl Partial {
    pub(super) fn add(&mut self, mut fragment: Wire) -> Result<(), Error> {
        let text = take_text(&mut fragment, "jsonPath");
        let unreadable = || Error::invalid_response(format!("the path {} of an argument cannot be read", quote(&text)));
        let path = steps(&text).ok_or_else(unreadable)?;
        let goes_on = self.open.take().map(|open| open == path);
        self.is_damaged |= goes_on == Some(false);
        let value = match (fragment.remove("stringValue"), take_text(&mut fragment, "numberValue")) {
            (Some(Value::String(text)), _) => Node::String(text),
            (_, number) if number.parse::<serde_json::Number>().is_ok() => Node::Literal(number),
            _ if fragment.get("boolValue").is_some_and(Value::is_boolean) => {
                Node::Literal(take_text(&mut fragment, "boolValue"))
            }
            _ if fragment.contains_key("nullValue") => Node::Literal("null".to_owned()),
            // An empty string, which protocol buffers may leave out.
            _ if fragment.keys().all(|key| key == "willContinue") => Node::String(String::new()),
            _ => Node::Unset,
        };
        match (path.iter().try_fold(&mut self.root, Node::child), value) {
            (Some(Node::String(text)), Node::String(more)) if goes_on == Some(true) => *text += &more,
            (Some(node @ Node::Unset), value @ (Node::String(_) | Node::Literal(_))) => *node = value,
            _ => self.is_damaged = true,
        }
        self.open = (fragment.get("willContinue") == Some(&Value::Bool(true))).then_some(path);
        Ok(())
    }

    /// The text of the arguments, and whether they are all there.
    pub(super) fn finish(self) -> (String, bool) {
        let mut text = String::new();
        if !matches!(self.root, Node::Unset) {
            self.root.write(&mut text);
        }
        (text, !self.is_damaged && self.open.is_none())
    }
}

impl Node {
    /// Returns `None` for a step into something else, or past the next item of an array.
    fn child<'a>(&'a mut self, step: &Step) -> Option<&'a mut Self> {
        if let Self::Unset = self {
            *self = if let Step::Key(_) = step {
                Self::Object(Vec::new(), HashMap::new())
            } else {
                Self::Array(Vec::new())
            };
        }
        match (self, step) {
            (Self::Object(members, positions), Step::Key(key)) => {
                let position = *positions.entry(key.clone()).or_insert(members.len());
                members.extend((position == members.len()).then(|| (key.clone(), Self::Unset)));
                Some(&mut members[position].1)
            }
            (Self::Array(items), &Step::Index(index)) => {
                items.extend((index == items.len()).then_some(Self::Unset));
                items.get_mut(index)
            }
            _ => None,
        }
    }

    fn write(self, text: &mut String) {
        let (brackets, children) = match self {
            Self::Unset => return *text += "null",
            Self::Literal(json) => return *text += &json,
            Self::String(string) => return *text += &Value::from(string).to_string(),
            Self::Array(items) => (['[', ']'], Vec::from_iter(items.into_iter().map(|item| (String::new(), item)))),
            Self::Object(members, _) => (
                ['{', '}'],
                members.into_iter().map(|(key, member)| (format!("{}:", Value::from(key)), member)).collect(),
            ),
        };
        text.push(brackets[0]);
        for (position, (key, child)) in children.into_iter().enumerate() {
            text.extend([if position == 0 { "" } else { "," }, &key]);
            child.write(text);
        }
        text.push(brackets[1]);
    }
}

/// Reads a path to one value, such as `$.rows[2]['a.b']`, as RFC 9535 writes it.
fn steps(path: &str) -> Option<Vec<Step>> {
    let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() && steps.len() < Rules::DEEPEST {
        let step;
        (step, rest) = if let Some(name) = rest.strip_prefix('.') {
            let (name, rest) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
            (Step::Key(Some(name).filter(|name| !["", "*"].contains(name))?.to_owned()), rest)
        } else if rest.starts_with("['") || rest.starts_with("[\"") {
            let (key, rest) = quoted(&rest[1..])?;
            (Step::Key(key), rest.strip_prefix(']')?)
        } else {
            let (index, rest) = rest.strip_prefix('[')?.split_once(']')?;
            (Step::Index(index.parse().ok()?), rest)
        };
        steps.push(step);
    }
    (rest.is_empty() && matches!(steps.first(), Some(Step::Key(_)))).then_some(steps)
}

/// The string that `text` starts with, in either kind of quotes, and what follows it.
fn quoted(text: &str) -> Option<(String, &str)> {
    let (mut json, mut chars) = (String::from('"'), text.chars());
    let quote = chars.next()?;
    loop {
        match chars.next()? {
            c if c == quote => return Some((serde_json::from_str(&(json + "\"")).ok()?, chars.as_str())),
            '"' => json += "\\\"",
            '\\' => match chars.next()? {
                '\'' => json.push('\''),
                escaped => json.extend(['\\', escaped]),
            },
            c => json.push(c),
        }
    }
}
