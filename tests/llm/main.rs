//! The loop, the formats and the client.

mod accepted;
mod agent;
mod cases;
mod client;
mod clouds;
mod corpus;
mod damage;
#[path = "../data/mod.rs"]
mod data;
mod events;
mod evidence;
mod fragments;
mod freeform;
mod hosts;
mod live;
mod pausing;
mod prompts;
mod readers;
mod recipes;
mod recordings;
mod requests;
mod saved;
mod search;
mod server;
#[path = "../spans/mod.rs"]
mod spans;
mod steps;
mod streams;
mod support;
mod typed;
