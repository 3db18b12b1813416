//! A body gives one message however it is split, its pieces add up to that, and it spoils no conversation.
#![no_main]

use tool_runtime::llm::{Conversation, Delta, Format, Request, Response};
use tool_runtime_fuzz::{REGISTRY, assert_sound, rules};

fn decode(format: Format, request: &Request<'_>, body: &[u8], chunk: usize) -> Option<Response> {
    let (mut decoder, mut text, mut calls) = (format.decoder(request), String::new(), Vec::new());
    let mut on_delta = |delta| match delta {
        Delta::Text(more) => text += &more,
        Delta::Call(call) => calls.push((call.is_withheld(), call)),
        _ => (text, calls) = Default::default(),
    };
    body.chunks(chunk).try_for_each(|bytes| decoder.push(bytes, &mut on_delta)).ok()?;
    let response = decoder.finish(on_delta).ok()?;
    assert_eq!(text, response.text());
    assert_eq!(calls, Vec::from_iter(response.calls().iter().map(|call| (call.is_withheld(), call.clone()))));
    Some(response)
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for format in rules::FORMATS {
        let mut conversation = Conversation::new();
        conversation.push_user("Go.");
        let request = Request::new(&conversation, &REGISTRY);
        let [whole, split] = [usize::MAX, 1 + body.len() % 61].map(|chunk| decode(format, &request, body, chunk));
        assert_eq!(whole, split);
        if let Some(response) = whole {
            conversation.push_response(&response);
            assert_sound(&conversation);
        }
    }
});
