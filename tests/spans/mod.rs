//! Collects `tracing` spans.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::Registry;

/// The fields of each span, by the names from the root down to it. Under `warnings` are those of warnings.
#[derive(Clone, Default)]
pub struct Spans(pub Arc<Mutex<BTreeMap<String, BTreeMap<String, String>>>>);

impl Spans {
    /// Collects this thread's spans, until the guard is dropped.
    pub fn collect() -> (Self, impl Sized) {
        // With a single subscriber, another test's thread could decide that nobody wants the spans.
        let (spans, second) = (Self::default(), tracing::Dispatch::new(Registry::default()));
        (spans.clone(), (tracing::subscriber::set_default(Registry::default().with(spans)), second))
    }

    fn visit(&self, id: &Id, context: &Context<'_, Registry>, record: &Record<'_>) {
        let path = context.span_scope(id).unwrap().from_root().map(|span| span.name()).collect::<Vec<_>>().join("/");
        let mut spans = self.0.lock().unwrap();
        let fields = spans.entry(path).or_default();
        record.record(&mut |field: &Field, value: &dyn Debug| {
            drop(fields.insert(field.name().to_owned(), format!("{value:?}")))
        });
    }
}

impl Layer<Registry> for Spans {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, Registry>) {
        self.visit(id, &context, &Record::new(attributes.values()));
    }

    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, Registry>) {
        let mut all = self.0.lock().unwrap();
        let mut log = |_: &Field, value: &dyn Debug| {
            drop(all.entry("warnings".to_owned()).or_default().insert(format!("{value:?}"), String::new()))
        };
        if *event.metadata().level() == tracing::Level::WARN {
            event.record(&mut log);
        }
    }

    fn on_record(&self, id: &Id, record: &Record<'_>, context: Context<'_, Registry>) {
        self.visit(id, &context, record);
    }
}
