//! Finding tools by what is said about them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tool_runtime::{Registry, Tool};

use crate::data;
use crate::public::translate;
use crate::support::echo;

fn tool(name: &str, description: &str, schema: Value) -> Tool {
    echo(name, schema).unwrap().with_description(description)
}

fn described(tools: &[(&str, &str)]) -> Registry {
    Registry::builder().tools(tools.iter().map(|(name, text)| tool(name, text, json!({})))).build().unwrap()
}

fn found<'a>(registry: &'a Registry, query: &str, limit: usize) -> Vec<&'a str> {
    registry.search(query, limit).into_iter().map(Tool::name).collect()
}

#[test]
fn a_name_counts_more_than_a_description_and_that_more_than_a_parameter() {
    let nested = json!({ "properties": { "filter": { "items": { "properties": { "invoiceId": {} } } } } });
    let tools = [
        tool("a_find", "Look up.", nested),
        tool("b_send", "Mail invoices.", json!({})),
        tool("voidInvoice", "Cancel one.", json!({})),
        tool("weather", "Tell the weather.", json!({})),
    ];
    let registry = Registry::builder().tools(tools).build().unwrap();
    assert_eq!(found(&registry, "the INVOICES", 5), ["voidInvoice", "b_send", "a_find"]);
    assert_eq!(found(&registry, "invoice", 1), ["voidInvoice"]);
    for (query, limit) in [("invoice", 0), ("", 5), ("the", 5), ("?!", 5), ("holiday", usize::MAX)] {
        assert!(found(&registry, query, limit).is_empty());
    }
    assert!(found(&registry.select(["weather"]).unwrap(), "invoice", 5).is_empty());
}

#[test]
fn a_whole_name_comes_first_even_if_it_is_a_common_word() {
    let registry =
        described(&[("get_file", "Fetch."), ("get_file_info", "Get a file, and file info."), ("who", "Tell.")]);
    assert_eq!(found(&registry, "file info, or `get_file`", 1), ["get_file"]);
    assert_eq!(found(&registry, "who", 5), ["who"]);
}

#[test]
fn text_in_other_scripts_is_found() {
    let cases = [
        ("查询指定城市的天气预报", "北京明天天气怎么样"),
        ("メールを送信します", "メール送信"),
        ("주문을 취소합니다", "주문 취소"),
        ("Возвращает платежи клиента", "ПЛАТЁЖ"),
        ("ค้นหาเที่ยวบินราคาถูก", "เที่ยวบิน"),
        ("Réserver un hôtel", "hotel"),
        ("किताब खोजें", "किताब"),
        ("إرسال الرسالة", "رسالة"),
        ("Δημιουργία λογαριασμού", "λογαριασμός"),
        ("Ｓｌａｃｋに投稿", "slack"),
        ("Open a GitHub issue", "github"),
    ];
    let names = Vec::from_iter((0..cases.len()).map(|number| format!("t{number}")));
    let registry = described(&Vec::from_iter(names.iter().zip(cases).map(|(name, (text, _))| (name.as_str(), text))));
    for (name, (_, query)) in names.iter().zip(cases) {
        assert_eq!(found(&registry, query, 1), [name], "{query}");
    }
}

/// The share of each query's right tools that are among the best five, averaged.
fn recall(tools: impl IntoIterator<Item = Tool>, queries: &[(String, BTreeSet<String>)]) -> (usize, usize, f64) {
    let registry = Registry::builder().tools(tools).build().unwrap();
    let share = |(query, right): &(String, BTreeSet<String>)| {
        found(&registry, query, 5).iter().filter(|&&name| right.contains(name)).count() as f64 / right.len() as f64
    };
    let recall = queries.iter().map(share).sum::<f64>() / queries.len() as f64;
    println!("recall {recall:.4}");
    (registry.iter().len(), queries.len(), recall)
}

#[test]
#[ignore = "needs the public test data"]
fn recall_on_the_leaderboards_questions() {
    let (mut tools, mut queries) = (BTreeMap::new(), Vec::new());
    for set in ["BFCL_v4_parallel_multiple.json", "BFCL_v4_live_parallel_multiple.json"] {
        let [questions, answers] =
            ["", "possible_answer/"].map(|folder| data::values(data::path(&format!("bfcl/{folder}{set}"))));
        for (question, answer) in questions.iter().zip(&answers) {
            for function in question["function"].as_array().unwrap() {
                let [name, description] = ["name", "description"].map(|key| function[key].as_str().unwrap());
                let mut schema = function["parameters"].clone();
                translate(&mut schema);
                tools.entry(name.to_owned()).or_insert_with(|| tool(name, description, schema));
            }
            let said = question["question"][0].as_array().unwrap().iter().filter(|message| message["role"] == "user");
            let said = Vec::from_iter(said.map(|message| message["content"].as_str().unwrap())).join(" ");
            let right =
                answer["ground_truth"].as_array().unwrap().iter().flat_map(|call| call.as_object().unwrap().keys());
            queries.push((said, right.cloned().collect()));
        }
    }
    let measured = recall(tools.into_values(), &queries);
    assert!(matches!(measured, (527, 224, 0.89..)), "{measured:?}");
}

#[test]
#[ignore = "needs the public test data"]
fn recall_on_toole() {
    let plugins = data::values(data::path("toole/plugin_des.json")).remove(0);
    let tools = plugins.as_object().unwrap().iter().map(|(name, text)| tool(name, text.as_str().unwrap(), json!({})));
    let query = |row: &Value| {
        let [query, tool] = ["query", "tool"].map(|key| row[key].as_str().unwrap().to_owned());
        (query, BTreeSet::from([tool]))
    };
    let measured = recall(tools, &Vec::from_iter(data::values(data::path("toole/queries.jsonl")).iter().map(query)));
    assert!(matches!(measured, (199, 2000, 0.63..)), "{measured:?}");
}
