//! Doc comments as descriptions.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Attribute, Expr, ExprLit, Lit, Meta};

/// One `&str` expression for each doc attribute. Empty if they say nothing.
pub(crate) fn lines(attributes: &[Attribute]) -> Vec<TokenStream> {
    let mut blank = true;
    let line = |attribute: &Attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => Some(match &doc.value {
            Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => {
                let text = unindent(&text.value());
                blank &= text.trim().is_empty();
                text.into_token_stream()
            }
            computed => {
                blank = false;
                computed.into_token_stream()
            }
        }),
        _ => None,
    };
    let lines = attributes.iter().filter_map(line).collect();
    if blank { Vec::new() } else { lines }
}

/// Takes off the space after `///`, and the stars down the side of a block comment.
fn unindent(text: &str) -> String {
    let starred = text.lines().skip(1).map(str::trim).all(|line| line.is_empty() || line.starts_with('*'));
    let lines = text.lines().enumerate().map(|(n, line)| {
        let line = if n > 0 && starred { line.trim_start().strip_prefix('*').unwrap_or("") } else { line };
        line.strip_prefix(' ').unwrap_or(line).trim_end()
    });
    lines.collect::<Vec<_>>().join("\n")
}
