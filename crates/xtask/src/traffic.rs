//! Steady requests to Services, through kube-proxy.

use std::{
    io::{Read, Write},
    net::SocketAddr,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};

use crate::{
    cluster::{Cluster, text},
    command::{TIMEOUT, eventually},
};

const PORT: u16 = 8080;
const INTERVAL: Duration = Duration::from_millis(200);

/// What became of the requests to one Service.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// How many were made.
    pub sent: u32,
    /// How many of those got no answer.
    pub lost: u32,
}

/// Sends five requests a second to each Service, such as `-n shop web`, for as long as `work` takes.
pub fn during<const N: usize, T>(
    cluster: &Cluster,
    services: [&str; N],
    work: impl FnOnce() -> Result<T>,
) -> Result<([Tally; N], T)> {
    let mut addresses = Vec::new();
    for service in services {
        let ip = text(&cluster.get(&format!("service {service}"))?["spec"]["clusterIP"]).parse()?;
        let address = SocketAddr::new(ip, PORT);
        eventually(&format!("service {service} to answer"), || request(cluster, address))?;
        addresses.push(address);
    }
    thread::scope(|scope| {
        // Dropping the sender ends the requests, so a panic in `work` does too.
        let (is_working, stop) = mpsc::channel::<()>();
        let sender = scope.spawn(move || {
            let mut tallies = [Tally::default(); N];
            while stop.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                for (tally, address) in tallies.iter_mut().zip(&addresses) {
                    tally.sent += 1;
                    tally.lost += u32::from(request(cluster, *address).is_err());
                }
            }
            tallies
        });
        let outcome = work();
        drop(is_working);
        Ok((sender.join().map_err(|_| anyhow!("sending requests panicked"))?, outcome?))
    })
}

fn request(cluster: &Cluster, address: SocketAddr) -> Result<()> {
    let mut connection = cluster.connect(address)?;
    connection.set_read_timeout(Some(TIMEOUT))?;
    connection.write_all(b"GET /_/health HTTP/1.1\r\nHost: app\r\nConnection: close\r\n\r\n")?;
    let mut answer = String::new();
    connection.read_to_string(&mut answer)?;
    ensure!(answer.starts_with("HTTP/1.1 200"), "{address} answered {answer:?}");
    Ok(())
}
