//! A Matching Pairs policy with no shim: it speaks the protocol of docs/protocol.md itself.

mod memory;

use std::pin::Pin;

use tokio::net::UnixListener;
use tokio_stream::{Stream, StreamExt, wrappers::UnixListenerStream};
use tonic::{Request, Response, Status, Streaming, transport::Server};

use memory::Memory;
use wire::policy_server::{Policy, PolicyServer};
use wire::{Generated, Reply, Turn, reply};

mod wire {
    tonic::include_proto!("rngbench.policy.v1");
}

/// A resumed game sends its whole dialogue in one Turn, and tonic's default limit is 4 MiB.
const MAX_TURN_BYTES: usize = 256 << 20;

struct Player;

#[tonic::async_trait]
impl Policy for Player {
    type PlayStream = Pin<Box<dyn Stream<Item = Result<Reply, Status>> + Send>>;

    /// One stream is one game. The replies end, with status OK, when the turns do.
    async fn play(&self, turns: Request<Streaming<Turn>>) -> Result<Response<Self::PlayStream>, Status> {
        let mut memory = Memory::default();
        let replies = turns.into_inner().map(move |turn| Ok(answer(&mut memory, turn?)));
        Ok(Response::new(Box::pin(replies)))
    }
}

fn answer(memory: &mut Memory, turn: Turn) -> Reply {
    for message in turn.messages.iter().filter(|message| message.role == "user") {
        memory.read(&message.text_parts.join("\n"));
    }
    let result = match memory.choose() {
        Some((row, column)) => reply::Result::Generated(Generated {
            text: format!("Thought: I pick {row}{column}.\nAction: {row}{column}"),
            ..Generated::default()
        }),
        None => {
            reply::Result::Error("There is no card to pick: this policy plays only Matching Pairs".into())
        }
    };
    Reply { id: turn.id, result: Some(result) }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let listener = UnixListener::bind(std::env::var("RNGBENCH_SOCKET")?)?;
    let service = PolicyServer::new(Player).max_decoding_message_size(MAX_TURN_BYTES);
    Server::builder().serve_with_incoming(service, UnixListenerStream::new(listener)).await?;
    Ok(())
}
