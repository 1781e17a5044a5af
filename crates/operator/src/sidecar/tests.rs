//! The wait's timing on a paused clock, and its readings against the real kernel.

use std::time::Duration;

use berth_core::{
    idle::{
        Observation::{self, Connections, Idle, NoServer, Requests, Unreadable},
        WaitOutcome,
    },
    policy::idle::IdleWait,
};
use tokio::time::Instant;

use super::wait::{Observer, wait_until_idle};

fn wait(ports: &[u16]) -> IdleWait {
    let [delay, timeout] = [3, 60].map(berth_api::Duration::from_secs);
    IdleWait { delay, timeout, ports: ports.to_vec(), gauge: None }
}

/// A pod that is what a function of the milliseconds since the hook says.
struct Scripted<F>(Instant, F);

impl<F: Fn(u128) -> Observation + Send> Observer for Scripted<F> {
    async fn observe(&mut self) -> Observation {
        self.1(self.0.elapsed().as_millis())
    }
}

/// The outcome, and after how many milliseconds.
async fn run(script: impl Fn(u128) -> Observation + Send) -> (WaitOutcome, u128) {
    let began = Instant::now();
    let outcome = wait_until_idle(&wait(&[]), &mut Scripted(began, script)).await;
    (outcome, began.elapsed().as_millis())
}

#[tokio::test(start_paused = true)]
async fn an_idle_pod_is_released_after_the_delay_and_a_busy_one_soon_after_its_last_request() {
    assert_eq!(run(|_| Idle).await, (WaitOutcome::Idle, 3200));
    let busy_until = |end| move |now| if now < end { Requests(1) } else { Idle };
    assert_eq!(run(busy_until(20_001)).await, (WaitOutcome::Idle, 20_400));
}

#[tokio::test(start_paused = true)]
async fn one_idle_reading_between_two_requests_releases_nothing() {
    let script = |now| if now == 5000 || now > 9000 { Idle } else { Connections(1) };
    assert_eq!(run(script).await, (WaitOutcome::Idle, 9400));
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_cannot_be_read_is_held_to_the_end_but_a_dead_server_is_not() {
    assert_eq!(run(|_| Unreadable).await, (WaitOutcome::TimedOut { requests: None }, 63_000));
    assert_eq!(run(|_| Requests(2)).await, (WaitOutcome::TimedOut { requests: Some(2) }, 63_000));
    let dies = |now| if now < 5000 { Requests(2) } else { NoServer };
    assert_eq!(run(dies).await, (WaitOutcome::NoServer, 5200));
}

#[tokio::test(start_paused = true)]
async fn a_reading_that_hangs_does_not_outlast_the_timeout() {
    struct Hanging;
    impl Observer for Hanging {
        async fn observe(&mut self) -> Observation {
            std::future::pending().await
        }
    }
    let began = Instant::now();
    wait_until_idle(&wait(&[]), &mut Hanging).await;
    assert_eq!(began.elapsed(), Duration::from_secs(63));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_kernel_shows_a_connection_until_the_server_has_closed_it() {
    use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    let wait = wait(&[address.port()]);
    let mut observer = super::wait::PodObserver::new(&wait, address.ip());
    // The table can skip an entry while other processes change it.
    let mut becomes = async |expected| {
        let polling = async {
            while observer.observe().await != expected {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_mins(1), polling).await.is_ok()
    };

    assert!(becomes(Idle).await);
    let client = TcpStream::connect(address).unwrap();
    assert!(becomes(Connections(1)).await, "one that waits to be accepted counts");
    let accepted = listener.accept().unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert!(becomes(Connections(1)).await, "one whose client has sent everything counts");
    drop(accepted);
    assert!(becomes(Idle).await);
}
