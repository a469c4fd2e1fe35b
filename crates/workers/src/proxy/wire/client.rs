//! The client's messages: passed on, held back, or refused.

use super::frames::{error, message};
use super::sql::{Kind, Scanner};
use super::{Awaited, Fate, Permit, Wire};

impl Wire {
    pub(super) fn follow_client(&mut self) {
        let mut unread = std::mem::take(&mut self.from_client);
        while !unread.is_empty() && !self.is_over {
            if self.login.is_replication && self.is_logged_in() {
                self.client_rest = (usize::MAX, Fate::Pass);
            }
            if self.client_rest.0 == 0 {
                match unread.peek() {
                    Ok(None) => break,
                    Ok(Some((tag, body, size))) if b"QPBDECFSHdcfpX".contains(&tag) => match self.judge(tag, body) {
                        Some(fate @ Fate::Scan(_)) => {
                            unread.advance(5);
                            self.client_rest = (size - 5, fate);
                        }
                        Some(fate) => self.client_rest = (size, fate),
                        None => break,
                    },
                    _ => {
                        self.end("08P01", "the client sent what is no message of PostgreSQL's protocol");
                        break;
                    }
                }
            }
            let part = &unread.bytes()[..self.client_rest.0.min(unread.bytes().len())];
            self.client_rest.0 -= part.len();
            match &mut self.client_rest {
                (_, Fate::Pass) => self.to_server.push(part),
                (_, Fate::Drop) => {}
                (rest, Fate::Scan(scanner)) => {
                    let text = scanner.read(part);
                    if *rest == 0 {
                        self.is_feigning |= text.leaves_open == Some(true);
                        self.end_refused_query();
                    }
                }
            }
            unread.advance(part.len());
        }
        self.from_client = unread;
    }

    /// `None` if the message must wait.
    fn judge(&mut self, tag: u8, body: &[u8]) -> Option<Fate> {
        match (tag, self.awaited) {
            (b'p', Some(Awaited::Login)) => return Some(Fate::Pass),
            (b'd' | b'c' | b'f' | b'H', _) if self.batch.is_copying => {
                self.batch.is_copying = matches!(tag, b'd' | b'H');
                return Some(Fate::Pass);
            }
            // The server ignores it, unless the COPY has failed just now.
            (b'S', _) if self.batch.is_copying => return Some(Fate::Drop),
            _ if self.batch.is_copying => {
                self.end("08P01", "the client sent something else in the middle of a COPY");
                return None;
            }
            (_, Some(_)) => return None,
            (b'X', _) => return Some(Fate::Pass),
            (b'd' | b'c' | b'f', _) if self.batch.is_open && !self.is_discarding => {
                self.batch.early_copy_ends = self.batch.early_copy_ends.saturating_add((tag != b'd').into());
                return Some(Fate::Pass);
            }
            // The rest of a COPY that has failed, or was refused.
            (b'd' | b'c' | b'f', _) => return Some(Fate::Drop),
            _ => {}
        }
        let (kind, needs_permit) = self.statements.kind(tag, body);
        let refusal = match self.verdict.take() {
            None if self.is_discarding || self.batch.is_skipping => None,
            None if self.is_feigning && !matches!(kind, Kind::Empty | Kind::Ends) => {
                let why = "the start of this transaction was refused, so its commands are ignored until ROLLBACK";
                self.owed.take().or_else(|| Some(error("ERROR", "25P02", why)))
            }
            None if self.statements.is_lost(tag, body) => {
                Some(error("ERROR", "26000", "the unnamed statement does not exist, since its Parse was refused"))
            }
            Some(verdict)
                if tag == b'Q' && !self.was_cancelled && !self.batch.is_open && Scanner::is_only_begin(body) =>
            {
                (self.is_feigning, self.owed) = (true, Some(verdict));
                self.say(&message(b'C', b"BEGIN\0"));
                self.end_refused_query();
                return Some(Fate::Drop);
            }
            None if needs_permit && self.permit != Permit::Held && !self.login.is_exempt => {
                self.permit = Permit::Wanted;
                return None;
            }
            verdict => verdict,
        };
        self.statements.note(tag, body, kind, refusal.is_some() || self.is_discarding);
        if let Some(refusal) = refusal {
            self.start_refusing(&refusal, tag);
        } else if !self.is_discarding {
            return Some(self.pass(tag, kind));
        }
        Some(self.discard(tag, kind))
    }

    fn pass(&mut self, tag: u8, kind: Kind) -> Fate {
        let batch = &mut self.batch;
        match tag {
            b'S' => self.awaited = Some(Awaited::Sync),
            _ if batch.is_skipping => return Fate::Pass,
            b'Q' | b'F' => self.awaited = Some(Awaited::Query),
            b'P' | b'B' | b'D' | b'E' | b'C' => (batch.is_open, batch.unanswered) = (true, batch.unanswered + 1),
            _ => {}
        }
        if self.is_feigning && kind == Kind::Ends && matches!(tag, b'Q' | b'E') {
            (self.is_feigning, self.owed, batch.is_ending_feint) = (false, None, true);
        }
        Fate::Pass
    }

    fn start_refusing(&mut self, refusal: &[u8], tag: u8) {
        self.is_discarding = !matches!(tag, b'Q' | b'F');
        if self.batch.is_open {
            // The server has the free start of this batch. An error of its own undoes that, and keeps the order.
            self.to_server.push(&message(b'D', b"Prefused by pgheadroom\0"));
            (self.batch.unanswered, self.batch.refusal) = (self.batch.unanswered + 1, Some(refusal.to_vec()));
        } else {
            self.say(refusal);
        }
    }

    fn discard(&mut self, tag: u8, kind: Kind) -> Fate {
        match (tag, kind) {
            (b'Q', _) => return Fate::Scan(Box::default()),
            (b'F', _) => self.end_refused_query(),
            (b'E', Kind::Begins) => self.is_feigning = true,
            (b'S', _) => {
                self.is_discarding = false;
                self.end_refused_query();
            }
            _ => {}
        }
        Fate::Drop
    }

    fn end_refused_query(&mut self) {
        match (self.is_discarding, self.batch.is_open) {
            (true, _) => {}
            (_, true) => {
                self.to_server.push(&message(b'S', b""));
                self.awaited = Some(Awaited::Sync);
            }
            _ => {
                self.statements.end_batch();
                self.say(&message(b'Z', self.status()));
            }
        }
    }
}
