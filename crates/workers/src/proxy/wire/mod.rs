//! One client's conversation with its server: when it needs a permit, and how it is refused. Pure: bytes in, bytes out.
//!
//! The server is given one *batch* at a time: a Query, a FunctionCall, or extended messages up to their Sync. So each
//! ReadyForQuery has one meaning, a permit is never released with work on its way, and a pipeline queues again between
//! its transactions.

mod client;
mod frames;
mod server;
mod sql;
mod statements;
#[cfg(test)]
mod tests;

pub(crate) use self::frames::{Buffer, error, string};
use self::sql::Scanner;
use self::statements::Statements;

/// The most that is read ahead from a client whose messages must wait.
const MOST_HELD: usize = 32 << 10;

pub(crate) const CANCELLED: &str = "57014";

/// How the client came, which decides how it may log in.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Login {
    pub(crate) is_encrypted: bool,
    /// It may be let in without a password.
    pub(crate) may_be_trusted: bool,
    pub(crate) is_exempt: bool,
    /// Its messages are not those of queries, and are passed on unread.
    pub(crate) is_replication: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Permit {
    #[default]
    Unneeded,
    /// Until [`Wire::admit`] or [`Wire::refuse`].
    Wanted,
    Held,
}

/// What the server has been sent, and has yet to answer with ReadyForQuery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Awaited {
    Login,
    Query,
    Sync,
    /// A COPY has failed, and only the server knows if it ignored the Sync that came before its data. A Close and a Sync
    /// of our own show where its answers end.
    Probe,
    EndOfProbe,
}

/// What becomes of the rest of a client's message.
#[derive(Debug)]
enum Fate {
    Pass,
    Drop,
    /// It is a refused Query, which may begin a transaction anywhere in its text.
    Scan(Box<Scanner>),
}

/// The server's side of the batch under way.
#[derive(Debug, Default)]
struct Batch {
    /// Extended messages have been sent.
    is_open: bool,
    /// How many of them have had no answer.
    unanswered: u64,
    /// One has failed, so the server ignores all before the Sync.
    is_skipping: bool,
    is_copying: bool,
    /// CopyDones that were sent before their COPY had started.
    early_copy_ends: u32,
    has_doubtful_sync: bool,
    /// The error that stands for the one that the last message was sent to provoke.
    refusal: Option<Vec<u8>>,
    /// A feigned transaction is being ended, and its COMMIT must read as a ROLLBACK.
    is_ending_feint: bool,
}

#[derive(Debug)]
pub(crate) struct Wire {
    pub(crate) to_client: Buffer,
    pub(crate) to_server: Buffer,
    from_client: Buffer,
    from_server: Buffer,
    /// How much of each side's present message is to come.
    client_rest: (usize, Fate),
    server_rest: (usize, bool),
    /// Our own messages, until the server's present one has passed.
    own: Vec<u8>,
    login: Login,
    was_challenged: bool,
    key: Box<[u8]>,
    permit: Permit,
    awaited: Option<Awaited>,
    batch: Batch,
    statements: Statements,
    in_transaction: bool,
    /// The error for the message that wanted a permit.
    verdict: Option<Vec<u8>>,
    was_cancelled: bool,
    /// That of a lone `BEGIN`, kept for the next statement: asyncpg never recovers from a `BEGIN` that fails.
    owed: Option<Vec<u8>>,
    /// The number of reads from the client.
    heard: u64,
    /// A batch was refused, and its messages are dropped up to its Sync.
    is_discarding: bool,
    /// A refused batch had begun a transaction. The client sees that as failed, and the server has none.
    is_feigning: bool,
    is_over: bool,
}

impl Wire {
    /// For once the start-up packet has gone to the server.
    pub(crate) fn new(login: Login) -> Self {
        let (to_client, to_server, from_client, from_server, own, key, batch, statements) = Default::default();
        Self {
            to_client,
            to_server,
            from_client,
            from_server,
            client_rest: (0, Fate::Pass),
            server_rest: (0, true),
            own,
            login,
            was_challenged: false,
            key,
            permit: Permit::Unneeded,
            awaited: Some(Awaited::Login),
            batch,
            statements,
            in_transaction: false,
            verdict: None,
            was_cancelled: false,
            owed: None,
            heard: 0,
            is_discarding: false,
            is_feigning: false,
            is_over: false,
        }
    }

    pub(crate) fn client_said(&mut self, bytes: &[u8]) {
        self.heard += 1;
        self.from_client.push(bytes);
        self.follow_client();
    }

    /// True if this ended a transaction that held a permit. The next may want one already.
    pub(crate) fn server_said(&mut self, bytes: &[u8]) -> bool {
        let held = self.permit == Permit::Held;
        self.from_server.push(bytes);
        self.follow_server();
        let is_released = held && self.permit != Permit::Held;
        self.follow_client();
        is_released
    }

    pub(crate) fn admit(&mut self) {
        self.permit = Permit::Held;
        self.follow_client();
    }

    /// Answers the batch that wants a permit with this error. None of its work reaches the server.
    pub(crate) fn refuse(&mut self, code: &str, text: &str) {
        self.was_cancelled = code == CANCELLED;
        (self.permit, self.verdict) = (Permit::Unneeded, Some(error("ERROR", code, text)));
        self.follow_client();
    }

    /// Ends the conversation, with this as the last word if the client can be told.
    pub(crate) fn end(&mut self, code: &str, text: &str) {
        self.say(&error("FATAL", code, text));
        self.is_over = true;
    }

    /// What it has sent and the server has not been given never will be.
    pub(crate) fn forget_client(&mut self) {
        self.from_client = Buffer::default();
    }

    fn say(&mut self, message: &[u8]) {
        if self.server_rest.0 == 0 { self.to_client.push(message) } else { self.own.extend_from_slice(message) }
    }

    pub(crate) fn permit(&self) -> Permit {
        self.permit
    }

    /// Nothing more should be read from either side.
    pub(crate) fn is_over(&self) -> bool {
        self.is_over
    }

    /// A client that sends what is refused, and never reads, must not fill memory with the answers.
    pub(crate) fn has_room_for_client(&self) -> bool {
        let is_answered_by_us = self.awaited.is_none() && self.permit != Permit::Held && !self.batch.is_open;
        self.to_server.is_empty()
            && self.from_client.bytes().len() + self.own.len() < MOST_HELD
            && (self.to_client.is_empty() || !is_answered_by_us)
    }

    pub(crate) fn is_logged_in(&self) -> bool {
        self.awaited != Some(Awaited::Login)
    }

    /// The server may be at work.
    pub(crate) fn is_busy(&self) -> bool {
        self.is_logged_in() && (self.awaited.is_some() || self.batch.unanswered > 0)
    }

    /// Some while it has a permit, and only the client can make use of that. It changes when the client speaks.
    pub(crate) fn pause(&self) -> Option<u64> {
        let is_its_turn = !self.is_busy() || (self.batch.is_copying && self.to_server.is_empty());
        (self.permit == Permit::Held && is_its_turn).then_some(self.heard)
    }

    /// What ReadyForQuery says, where the server has no transaction.
    fn status(&self) -> &'static [u8] {
        match (self.is_feigning, &self.owed) {
            (false, _) => b"I",
            (true, Some(_)) => b"T",
            (true, None) => b"E",
        }
    }

    /// The server will answer without another word from the client.
    pub(crate) fn will_answer(&self) -> bool {
        self.is_busy() && self.awaited.is_some() && !self.batch.is_copying && self.client_rest.0 == 0
    }

    /// Closing it now would interrupt nothing.
    pub(crate) fn is_idle(&self) -> bool {
        let is_between = self.awaited.is_none() && !self.batch.is_open && self.from_client.is_empty();
        is_between && !self.in_transaction && self.permit == Permit::Unneeded && !self.is_discarding
    }

    /// What a request to cancel must quote.
    pub(crate) fn key(&self) -> &[u8] {
        &self.key
    }
}
