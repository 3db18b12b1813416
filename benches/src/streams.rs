//! What starting early gains, and whether long streams and conversations cost more than their bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::json;
use tool_runtime::llm::{Agent, Conversation, Delta, Error, Format, Model, Request, Response};

use crate::measure::{Rounds, brief, heading, one_thread, row, time};
use crate::turns::{SEEDS, call, session, sleep, timed};
use crate::workloads::{self, Job};

/// The time that the model takes to write one call.
const CALL_MS: u64 = 25;

async fn arriving(jobs: &[Job], early: bool) {
    let mut turn = session().streaming_turn();
    for job in jobs {
        sleep(CALL_MS).await;
        if early {
            turn.submit(call(job));
        }
    }
    jobs.iter().filter(|_| !early).for_each(|job| turn.submit(call(job)));
    turn.finish().await;
}

pub fn run() {
    heading(&["Workload", "Starting after the message", "Streaming turn", "Gain"]);
    for (name, generate) in workloads::ALL {
        let seed = async |seed| {
            let jobs = generate(&mut fastrand::Rng::with_seed(seed));
            tokio::join!(timed(arriving(&jobs, false)), timed(arriving(&jobs, true)))
        };
        let runtime = one_thread();
        let (late, early): (Vec<_>, Vec<_>) = (0..SEEDS).map(|n| runtime.block_on(seed(n))).unzip();
        let [late, early] = [late, early].map(|times| times.iter().sum::<f64>() / SEEDS as f64);
        row(
            name.split(':').next().unwrap(),
            [brief(late), brief(early), format!("{:.0}%", (1.0 - early / late) * 100.0)],
        );
    }

    heading(&["Work", "Time", "Per byte, against a tenth of the size"]);
    for format in [Format::OpenAiChat, Format::OpenAiResponses, Format::Anthropic] {
        let streams = [100_000, 1_000_000].map(|size| fragments(format, size));
        let (conversation, registry) = (Conversation::new(), session().registry().clone());
        let rounds = Rounds::run(9, 2, |n| {
            time(|| {
                let mut decoder = format.decoder(&Request::new(&conversation, &registry));
                streams[n].iter().for_each(|event| decoder.push(event.as_bytes(), drop).unwrap());
                assert!(decoder.finish(drop).unwrap().calls()[0].arguments().len() > 100_000);
            })
        });
        row(
            &format!("A 1 MB argument in 20-byte fragments, {format}"),
            [brief(rounds.seconds(1)), format!("{:.2}×", rounds.ratio(1, 0) / 10.0)],
        );
    }
    let mut bytes = [0; 2];
    let rounds = Rounds::run(3, 2, |n| time(|| bytes[n] = converse([100, 1000][n])));
    let per_byte = rounds.ratio(1, 0) * bytes[0] as f64 / bytes[1] as f64;
    row(
        &format!("1,000 steps of an agent, with their events and requests ({} MB in all)", bytes[1] / 1_000_000),
        [brief(rounds.seconds(1)), format!("{per_byte:.2}×")],
    );
}

fn fragments(format: Format, size: usize) -> Vec<String> {
    let (start, end) = match format {
        Format::OpenAiChat => (
            json!({ "choices": [{ "delta": { "tool_calls": [{ "index": 0, "id": "a", "function": { "name": "work" } }] } }] }),
            json!({ "choices": [{ "delta": {}, "finish_reason": "tool_calls" }] }),
        ),
        Format::OpenAiResponses => (
            json!({ "type": "response.output_item.added", "output_index": 0, "item": { "type": "function_call", "call_id": "a", "name": "work" } }),
            json!({ "type": "response.completed", "response": {} }),
        ),
        _ => (
            json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "tool_use", "id": "a", "name": "work", "input": {} } }),
            json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" } }),
        ),
    };
    let fragment = |text: &str| match format {
        Format::OpenAiChat => {
            json!({ "choices": [{ "delta": { "tool_calls": [{ "index": 0, "function": { "arguments": text } }] } }] })
        }
        Format::OpenAiResponses => {
            json!({ "type": "response.function_call_arguments.delta", "output_index": 0, "delta": text })
        }
        _ => {
            json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "input_json_delta", "partial_json": text } })
        }
    };
    let arguments = json!({ "text": "x".repeat(size) }).to_string();
    let fragments = arguments.as_bytes().chunks(20).map(|chunk| fragment(str::from_utf8(chunk).unwrap()));
    let stop = (format == Format::Anthropic).then(|| json!({ "type": "message_stop" }));
    [start].into_iter().chain(fragments).chain([end]).chain(stop).map(|event| format!("data: {event}\n\n")).collect()
}

/// Returns the bytes of all the requests.
fn converse(steps: usize) -> usize {
    let model = Arc::new(Encoding::default());
    let mut agent = Agent::new(model.clone(), session());
    let mut events = agent.events();
    agent.push("Go.");
    one_thread().block_on(async {
        for _ in 0..steps {
            assert!(agent.step().await.unwrap().is_none() && events.drain().count() > 0);
        }
    });
    model.bytes.load(Relaxed)
}

/// Writes each request as a client would, and answers with a call.
#[derive(Default)]
struct Encoding {
    bytes: AtomicUsize,
}

impl Model for Encoding {
    async fn respond(&self, request: Request<'_>, _: &mut (dyn FnMut(Delta) + Send)) -> Result<Response, Error> {
        drop(Format::OpenAiChat.decoder(&request));
        self.bytes.fetch_add(Format::OpenAiChat.body_bytes("model", &request)?.len(), Relaxed);
        Ok(Response::new("Next.", [call(&Job { write: true, node: vec!["fs".into()], ms: 0, children: Vec::new() })]))
    }
}
