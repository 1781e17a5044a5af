//! A pod's TCP sockets, from Linux's `/proc/net/tcp` and `/proc/net/tcp6`.

use std::collections::BTreeSet;

use berth_api::names::SIDECAR_PORT;

/// The sockets of one network namespace, without the sidecar's own.
#[derive(Debug, Default)]
pub struct Sockets {
    listening: BTreeSet<u16>,
    connections: Vec<Connection>,
}

#[derive(Debug)]
struct Connection {
    local_port: u16,
    /// Whether this end may still write.
    is_open: bool,
    /// Whether the other end has yet to acknowledge something that was written.
    is_sending: bool,
}

// The kernel's numbers for the states of a socket.
const ESTABLISHED: u8 = 0x01;
const SYN_RECV: u8 = 0x03;
const CLOSE_WAIT: u8 = 0x08;
const LISTEN: u8 = 0x0A;

impl Sockets {
    /// Adds one line of either table. Its heading is passed over.
    pub fn add_line(&mut self, line: &str) {
        let Some((local_port, state, queued)) = parse(line) else { return };
        if local_port == SIDECAR_PORT {
            return;
        }
        if state == LISTEN {
            self.listening.insert(local_port);
            return;
        }
        // A client that has finished sending may still be waiting for its answer.
        let is_open = [ESTABLISHED, SYN_RECV, CLOSE_WAIT].contains(&state);
        // Once this end has closed, its FIN is in the queue too.
        let is_sending = queued > u32::from(!is_open);
        if is_open || is_sending {
            self.connections.push(Connection { local_port, is_open, is_sending });
        }
    }

    pub(super) fn listens_on(&self, port: u16) -> bool {
        self.listening.contains(&port)
    }

    /// Whether anything listens on a declared port, or on any port where none is declared.
    pub(super) fn has_server(&self, declared: &[u16]) -> bool {
        self.listening.iter().any(|port| declared.is_empty() || declared.contains(port))
    }

    /// How many connections to the server are open, or have yet to deliver a response.
    pub(super) fn open(&self, declared: &[u16]) -> usize {
        self.to_server(declared).filter(|it| it.is_open || it.is_sending).count()
    }

    /// How many have yet to deliver a response.
    pub(super) fn sending(&self, declared: &[u16]) -> usize {
        self.to_server(declared).filter(|it| it.is_sending).count()
    }

    /// Kubernetes does not hold a server to its declared ports. If it listens on none of them,
    /// every port that it does listen on counts.
    fn to_server(&self, declared: &[u16]) -> impl Iterator<Item = &Connection> {
        let is_as_declared = declared.iter().any(|port| self.listens_on(*port));
        self.connections.iter().filter(move |Connection { local_port, .. }| {
            declared.contains(local_port) || !is_as_declared && self.listens_on(*local_port)
        })
    }
}

/// The local port, the state and the bytes queued, from `0: ADDRESS:PORT ADDRESS:PORT STATE TX:RX`.
fn parse(line: &str) -> Option<(u16, u8, u32)> {
    let mut fields = line.split_ascii_whitespace();
    let (_, port) = fields.nth(1)?.split_once(':')?;
    let state = fields.nth(1)?;
    let (queued, _) = fields.next()?.split_once(':')?;
    Some((
        u16::from_str_radix(port, 16).ok()?,
        u8::from_str_radix(state, 16).ok()?,
        u32::from_str_radix(queued, 16).ok()?,
    ))
}
