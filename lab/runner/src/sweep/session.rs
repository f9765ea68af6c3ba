//! The main thread: answers requests, starts the shards, and writes what they report.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Barrier};
use std::{io, mem, panic, process, thread};

use pqlab_netns::get_kernel_hz;

use super::progress::Progress;
use super::setup::Sweep;
use super::shard::{LinuxPlatform, Shard, ShardSettings};
use super::workload::Workload;
use crate::error::Error;
use crate::host::IdleInhibitor;
use crate::output::{write_error, write_line, write_rows};
use crate::protocol::{Assignment, Event, Request, Row};

enum Message {
    /// `None` when standard input has closed.
    Request(Option<Request>),
    ShardReady(ShardSettings),
    /// Sent at each drop check, even if it is empty.
    Rows(Vec<Row>),
    Failed(Error),
}

/// Tells a shard's thread to measure `workload` once every shard is ready.
struct ShardTask {
    workload: Arc<Workload<'static>>,
    start_barrier: Arc<Barrier>,
}

struct Session {
    sweep: &'static Sweep,
    message_sender: Sender<Message>,
    message_receiver: Receiver<Message>,
    /// Requests that arrived during a measurement.
    queued_requests: VecDeque<Request>,
    /// Indexed by shard. A shard keeps its namespaces from one assignment to the next.
    task_senders: Vec<Sender<ShardTask>>,
}

pub fn serve_requests() -> Result<(), Error> {
    // No thread is started before `Sweep::prepare`, which may enter a user namespace.
    let plan = match read_request()? {
        None => return Ok(()),
        Some(Request::Plan(plan)) => plan,
        Some(_) => return Err(Error::input("invalid request: the first must be a plan")),
    };
    // The shards' threads borrow it until the process exits, which also removes the namespaces.
    let sweep = &*Box::leak(Box::new(Sweep::prepare(&plan)?));
    write_line(&Event::Prepared {
        link: sweep.link,
        seeded: sweep.link.is_seeded()?,
        timeouts_s: sweep.cells.iter().map(|cell| cell.timeout.as_secs_f64()).collect(),
        variants: (sweep.variants.iter())
            .map(|variant| (variant.name.clone(), variant.describe_chains()))
            .collect(),
    })?;
    // The other threads would wait indefinitely for the samples of one that panicked.
    panic::set_hook(Box::new(|panic_info| {
        write_error(Error::machine(format!("internal error in pqlab-runner: {panic_info}")));
        process::exit(1)
    }));
    Session::start(sweep).run()
}

fn read_request() -> Result<Option<Request>, Error> {
    let line = io::stdin().lines().next().transpose()?;
    let request = line.map(|line| serde_json::from_str(&line)).transpose();
    request.map_err(|error| Error::input(format!("invalid request: {error}")))
}

impl Session {
    fn start(sweep: &'static Sweep) -> Session {
        let (message_sender, message_receiver) = mpsc::channel();
        let request_sender = message_sender.clone();
        thread::spawn(move || {
            let mut is_stdin_open = true;
            while is_stdin_open {
                let request = read_request();
                is_stdin_open = matches!(request, Ok(Some(_)));
                let _ = request_sender.send(request.map_or_else(Message::Failed, Message::Request));
            }
        });
        let (queued_requests, task_senders) = (VecDeque::new(), Vec::new());
        Session { sweep, message_sender, message_receiver, queued_requests, task_senders }
    }

    fn run(mut self) -> Result<(), Error> {
        while let Some(request) = self.receive_request()? {
            match request {
                Request::Plan(_) => return Err(Error::input("invalid request: a second plan")),
                Request::Estimate(assignment) => {
                    let workload = Workload::new(self.sweep, &assignment)?;
                    write_line(&Event::Estimate {
                        wall_s: Progress::new(&workload).estimate_remaining_s(),
                        serial_s: workload.sum_over_samples(|cost| cost.duration).as_secs_f64(),
                        warning: workload.describe_capacity_risk(),
                    })?;
                }
                Request::Measure(assignment) | Request::Extend(assignment) => {
                    self.measure_assignment(&assignment)?;
                }
            }
        }
        Ok(())
    }

    fn receive_request(&mut self) -> Result<Option<Request>, Error> {
        if let Some(request) = self.queued_requests.pop_front() {
            return Ok(Some(request));
        }
        loop {
            if let Message::Request(request) = self.receive_message()? {
                return Ok(request);
            }
        }
    }

    fn receive_message(&self) -> Result<Message, Error> {
        match self.message_receiver.recv().expect("this session holds a sender") {
            Message::Failed(error) => Err(error),
            message => Ok(message),
        }
    }

    fn measure_assignment(&mut self, assignment: &Assignment) -> Result<(), Error> {
        let workload = Arc::new(Workload::new(self.sweep, assignment)?);
        self.start_shards(&workload);
        let (mut progress, mut unwritten_rows) = (Progress::new(&workload), Vec::new());
        let result = self.relay_reports(&workload, &mut progress, &mut unwritten_rows);
        // Rows that precede an error are valid too.
        write_rows(&unwritten_rows)?;
        result.and_then(|()| write_line(&Event::Finished { totals: progress.get_totals() }))
    }

    /// Returns when every sample has a row. Rows are written with each progress event, since
    /// every wake-up of their reader takes a CPU from a shard.
    fn relay_reports(
        &mut self,
        workload: &Workload,
        progress: &mut Progress,
        unwritten_rows: &mut Vec<Row>,
    ) -> Result<(), Error> {
        let (shard_count, mut ready_count) = (workload.shard_count, 0);
        while ready_count < shard_count || !progress.is_finished() {
            match self.receive_message()? {
                Message::Request(Some(Request::Extend(assignment))) => {
                    let extension = Workload::new(self.sweep, &assignment)?;
                    if workload.try_take_schedule(&extension) {
                        progress.add_workload(&extension);
                        write_line(&Event::Extended)?;
                    } else {
                        self.queued_requests.push_back(Request::Measure(assignment));
                    }
                }
                Message::Request(Some(request)) => self.queued_requests.push_back(request),
                Message::ShardReady(ShardSettings { is_realtime, sysctls }) => {
                    ready_count += 1;
                    if ready_count == shard_count {
                        let (shards, kernel_hz) = (shard_count, get_kernel_hz()?);
                        write_line(&Event::Started {
                            shards,
                            realtime: is_realtime,
                            tcp: sysctls,
                            kernel_hz,
                        })?;
                    }
                }
                Message::Rows(rows) => {
                    progress.record_rows(&rows);
                    unwritten_rows.extend(rows);
                    if let Some(event) = progress.poll_event() {
                        write_rows(&mem::take(unwritten_rows))?;
                        write_line(&event)?;
                    }
                }
                Message::Request(None) | Message::Failed(_) => {
                    return Err(Error::machine("standard input closed before the run ended"));
                }
            }
        }
        Ok(())
    }

    fn start_shards(&mut self, workload: &Arc<Workload<'static>>) {
        for shard_index in self.task_senders.len()..workload.shard_count {
            let (task_sender, task_receiver) = mpsc::channel();
            let (sweep, shard_sender) = (self.sweep, self.message_sender.clone());
            self.task_senders.push(task_sender);
            thread::spawn(move || {
                let Err(error) =
                    run_shard_thread(sweep, shard_index, &task_receiver, &shard_sender);
                let _ = shard_sender.send(Message::Failed(error));
            });
        }
        let start_barrier = Arc::new(Barrier::new(workload.shard_count));
        for task_sender in &self.task_senders[..workload.shard_count] {
            let (workload, start_barrier) = (workload.clone(), start_barrier.clone());
            // A thread that has exited has sent its error.
            let _ = task_sender.send(ShardTask { workload, start_barrier });
        }
    }
}

fn run_shard_thread(
    sweep: &'static Sweep,
    shard_index: usize,
    task_receiver: &Receiver<ShardTask>,
    shard_sender: &Sender<Message>,
) -> Result<Infallible, Error> {
    let error_sender = shard_sender.clone();
    let on_link_error = move |error| drop(error_sender.send(Message::Failed(error)));
    let mut platform = LinuxPlatform::new(sweep, shard_index, on_link_error)?;
    for ShardTask { workload, start_barrier } in task_receiver {
        platform.start_servers(&workload)?;
        let spinner_cpus = sweep.resources.get_spinner_cpus(shard_index, workload.shard_count);
        let _idle_inhibitor = IdleInhibitor::start(spinner_cpus);
        let _ = shard_sender.send(Message::ShardReady(platform.get_settings()));
        start_barrier.wait();
        let on_rows = |rows| drop(shard_sender.send(Message::Rows(rows)));
        Shard::new(&workload, shard_index, &mut platform)?.run(on_rows)?;
    }
    // The process is exiting. Closing packet sockets and namespaces here would only delay that.
    loop {
        thread::park();
    }
}
