//! Whatever opens as a conversation is a sound one.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(conversation) = serde_json::from_slice(bytes) {
        tool_runtime_fuzz::assert_sound(&conversation);
    }
});
