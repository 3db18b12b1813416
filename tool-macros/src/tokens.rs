//! Small operations on tokens, spans and words.

use proc_macro2::{Delimiter, Group, Ident, Spacing, Span, TokenStream, TokenTree};
use quote::ToTokens;

/// A span that errors show at `user`, while lints know that the code is generated.
pub(crate) fn at(user: Span) -> Span {
    Span::call_site().located_at(user)
}

/// The spans of the first and the last token.
pub(crate) fn ends(tokens: impl ToTokens) -> (Span, Span) {
    let mut spans = tokens.into_token_stream().into_iter().map(|token| token.span());
    let first = spans.next().unwrap_or_else(Span::call_site);
    (first, spans.last().unwrap_or(first))
}

/// Replaces the identifier `word` at any depth, unless it starts a path such as `self::f`.
pub(crate) fn replace(tokens: TokenStream, word: &str, with: &impl Fn(Span) -> TokenStream) -> TokenStream {
    let mut out = TokenStream::new();
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        let module = word == "self" && matches!(tokens.peek(), Some(TokenTree::Punct(next)) if next.as_char() == ':');
        match token {
            TokenTree::Ident(ident) if ident == word && !module => out.extend(with(ident.span())),
            TokenTree::Group(group) => {
                let mut replaced = Group::new(group.delimiter(), replace(group.stream(), word, with));
                replaced.set_span(group.span());
                replaced.to_tokens(&mut out);
            }
            other => other.to_tokens(&mut out),
        }
    }
    out
}

/// Every token at any depth, without the delimiters.
pub(crate) fn flatten(tokens: impl ToTokens) -> Vec<TokenTree> {
    let leaves = |token| match token {
        TokenTree::Group(group) => flatten(group.stream()),
        leaf => vec![leaf],
    };
    tokens.into_token_stream().into_iter().flat_map(leaves).collect()
}

/// Where `tokens` use the variable `name`.
pub(crate) fn mention(tokens: impl ToTokens, name: &Ident) -> Option<Span> {
    let tokens = flatten(tokens);
    let is_member = |n: usize| n > 0 && matches!(&tokens[n - 1], TokenTree::Punct(p) if ".:".contains(p.as_char()));
    let found = |&n: &usize| matches!(&tokens[n], TokenTree::Ident(ident) if ident == name) && !is_member(n);
    (0..tokens.len()).find(found).map(|n| tokens[n].span())
}

/// Like [`mention`], but not where `name` is a function, a macro, a module or a field that is being set.
pub(crate) fn variable(tokens: TokenStream, name: &Ident) -> Option<Span> {
    let tokens = Vec::from_iter(tokens);
    let is = |n: usize, marks: &str| matches!(tokens.get(n), Some(TokenTree::Punct(p)) if marks.contains(p.as_char()));
    let is_joint = |n: usize| matches!(&tokens[n], TokenTree::Punct(p) if p.spacing() == Spacing::Joint);
    let is_member =
        |n: usize| n > 0 && (is(n - 1, ".") && !(n > 1 && is(n - 2, ".")) || n > 1 && is(n - 1, ":") && is(n - 2, ":"));
    let is_item = |n: usize| match tokens.get(n + 1) {
        Some(TokenTree::Group(group)) => group.delimiter() == Delimiter::Parenthesis,
        _ => is(n + 1, ":") || is(n + 1, "!") && !is_joint(n + 1),
    };
    tokens.iter().enumerate().find_map(|(n, token)| match token {
        TokenTree::Group(group) => variable(group.stream(), name),
        TokenTree::Ident(ident) if ident == name && !is_member(n) && !is_item(n) => Some(ident.span()),
        _ => None,
    })
}

/// The end of a message about `word`, which is not among `valid`. Each is shown between `quotes`.
pub(crate) fn suggest(word: &str, valid: &[&str], quotes: char) -> String {
    let show = |name: &str| format!("{quotes}{name}{quotes}");
    let all = valid.iter().map(|name| show(name)).collect::<Vec<_>>().join(", ");
    let scored = valid.iter().map(|name| (strsim::jaro_winkler(&word.to_lowercase(), name), name));
    match scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, nearest)) => format!("did you mean {}? Valid are: {all}", show(nearest)),
        None => format!("valid are: {all}"),
    }
}
