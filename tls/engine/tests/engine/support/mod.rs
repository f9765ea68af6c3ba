pub mod edit;
pub mod script;
pub mod scripted_peer;
pub mod wire;

use std::time::SystemTime;

use pqlab_tls::{Alert, Connection, Error, Peers, Profile};

pub fn create_classical_profile() -> Profile {
    Profile::new("X25519", "ed25519")
}

pub fn create_hybrid_profile() -> Profile {
    Profile::new("X25519MLKEM768", "ed25519")
}

pub fn to_optional_string(text: &str) -> Option<String> {
    Some(text.to_owned())
}

/// Exchanges flights until the client has no output, and returns the client's flight count. An
/// alert is delivered too.
pub fn run_handshake(client: &mut Connection, server: &mut Connection) -> Result<usize, Error> {
    let mut flight_count = 0;
    while !client.outgoing().is_empty() {
        flight_count += 1;
        let server_result = client.deliver_to(server);
        if let Err(error) = server_result.and(server.deliver_to(client)) {
            _ = client.deliver_to(server);
            return Err(error);
        }
    }
    Ok(flight_count)
}

/// Returns two established connections, after transferring data in each direction.
pub fn establish_connection(peers: &Peers) -> (Connection, Connection) {
    let (mut client, mut server) = peers.connect(SystemTime::now()).unwrap();
    run_handshake(&mut client, &mut server).unwrap();
    assert_data_transferred(&mut client, &mut server, b"ping");
    assert_data_transferred(&mut server, &mut client, b"pong");
    (client, server)
}

/// The alert that a failed call sends to the peer.
#[track_caller]
pub fn get_alert(result: Result<(), Error>) -> Alert {
    result.unwrap_err().alert().unwrap()
}

pub fn assert_data_transferred(sender: &mut Connection, receiver: &mut Connection, data: &[u8]) {
    sender.send(data).unwrap();
    sender.deliver_to(receiver).unwrap();
    assert_eq!(receiver.plaintext(), data);
    receiver.consume_plaintext(data.len());
}
