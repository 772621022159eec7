//! Sockets, all between two ends in this process.

use std::io::Write;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::UnixDatagram;

use libc::{MSG_CTRUNC, MSG_DONTWAIT, MSG_TRUNC, SOL_SOCKET};
use reprise_abi::syscall::Sysno::*;
use reprise_abi::syscall::{Call, sent};

use crate::bench::*;

/// A socket that sends to itself.
fn echo() -> UdpSocket {
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.connect(udp.local_addr().unwrap()).unwrap();
    udp
}

/// A header with room for a name, two parts of four bytes, and control data.
fn message(b: &mut Bench, name_room: u64, control_room: u64) -> [u64; 8] {
    let parts = [b.room(4), 4, b.room(4), 4];
    let (name, parts, control) = (b.room(name_room), b.words(&parts), b.room(control_room));
    [name, name_room, parts, 2, control, control_room, !0, !0]
}

fn enable(b: &mut Bench, udp: u64, level: i32, option: i32) {
    let on = b.words(&[1]);
    let args = [udp, level as u64, option as u64, on, 4];
    assert_eq!(b.call(setsockopt, args), 0);
}

#[test]
fn names_and_options_are_cut_to_their_room() {
    let udp = echo();
    each_way_alike(|b| {
        for (room, written) in [(128, 16), (6, 6), (0, 0)] {
            for call in [getsockname, getpeername] {
                let length = b.words(&[room]);
                b.query(call, [fd(&udp), OUT, length]);
                assert_eq!((int(length), b.reported), (16, 4 + written));
            }
        }
        let length = b.words(&[100]);
        let option = libc::SO_RCVTIMEO as u64;
        b.query(
            getsockopt,
            [fd(&udp), SOL_SOCKET as u64, option, OUT, length],
        );
        assert_eq!((int(length), b.reported), (16, 20));
    });
}

#[test]
fn a_truncated_datagram_counts_more_than_it_writes() {
    let udp = echo();
    each_way_alike(|b| {
        udp.send(b"0123456789").unwrap();
        let length = b.words(&[128]);
        let args = [fd(&udp), OUT, 4, MSG_TRUNC as u64, OUT, length];
        assert_eq!((b.query(recvfrom, args), b.reported), (10, 4 + 4 + 16));
    });
}

#[test]
fn tcp_accepts_and_discards() {
    each_way(|b| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let length = b.words(&[128]);
        let server = own(b.query(accept4, [fd(&listener), OUT, length, 0]));
        assert_eq!(int(length), 16);

        client.write_all(b"01234567").unwrap();
        let buffer = b.bytes(b"keep");
        assert_eq!(
            b.call(recvfrom, [fd(&server), buffer, 4, MSG_TRUNC as u64]),
            4
        );
        let parts = b.words(&[buffer, 4]);
        let header = b.words(&[0, 0, parts, 1, 0, 0, 0]);
        assert_eq!(b.call(recvmsg, [fd(&server), header, MSG_TRUNC as u64]), 4);
        assert_eq!(load(buffer, 4), b"keep");
    });
}

#[test]
fn messages_with_names_and_control_data() {
    let udp = echo();
    enable(&mut Bench::new(), fd(&udp), libc::SOL_IP, libc::IP_RECVTTL);
    enable(&mut Bench::new(), fd(&udp), libc::SOL_IP, libc::IP_PKTINFO);
    each_way_alike(|b| {
        for (name_room, control_room, flags) in [(128, 100, 0), (4, 20, MSG_CTRUNC)] {
            udp.send(b"012345").unwrap();
            let header = message(b, name_room, control_room);
            let header = b.words(&header);
            assert_eq!(b.call(recvmsg, [fd(&udp), header, 0]), 6);
            assert_eq!((int(header + 8), int(header + 48)), (16, flags as u32));
        }
    });
}

#[test]
fn a_descriptor_passes() {
    each_way(|b| {
        let (near, far) = UnixDatagram::pair().unwrap();
        let kind = SOL_SOCKET as u64 | (libc::SCM_RIGHTS as u64) << 32;
        let (control, data) = (b.words(&[20, kind, fd(&near)]), b.bytes(b"x"));
        let parts = b.words(&[data, 1]);
        let header = b.words(&[0, 0, parts, 1, control, 24, 0]);
        assert_eq!(b.call(sendmsg, [fd(&near), header, 0]), 1);

        let fields = message(b, 0, 64);
        let header = b.words(&fields);
        assert_eq!(b.call(recvmsg, [fd(&far), header, 0]), 1);
        assert_eq!((word(header + 40), word(fields[4] + 8)), (24, kind));
        let passed = UnixDatagram::from(own(int(fields[4] + 16).into()));
        assert_eq!(passed.send(b"y").unwrap(), 1);
    });
}

#[test]
fn many_messages_at_once() {
    let udp = echo();
    each_way_alike(|b| {
        let text = b.bytes(b"abcdefghi");
        let (first, second) = (b.words(&[text, 2, text + 2, 4]), b.words(&[text + 6, 3]));
        let headers = [[0, 0, first, 2, 0, 0, 0, 0], [0, 0, second, 1, 0, 0, 0, 0]];
        let args = [fd(&udp), b.words(headers.as_flattened()), 2, 0];
        assert_eq!((b.call(sendmmsg, args), b.reported), (2, 8));
        let (_, ranges) = sent(&Call::new(sendmmsg, args), 2, &Own).unwrap();
        let lengths: Vec<u64> = ranges.iter().map(|range| range.len()).collect();
        assert_eq!(lengths, [2, 4, 3]);

        let fields = [(); 3].map(|()| message(b, 32, 32));
        let headers = b.words(fields.as_flattened());
        let args = [fd(&udp), headers, 3, MSG_DONTWAIT as u64, 0];
        assert_eq!(b.call(recvmmsg, args), 2);
        assert_eq!((int(headers + 56), int(headers + 120)), (6, 3));
        assert_eq!(load(word(fields[1][2]), 3), b"ghi");
    });
}

#[test]
fn interfaces() {
    let udp = echo();
    each_way_alike(|b| {
        for list in [0, b.room(4000)] {
            let header = b.words(&[4000, list]);
            b.fills(ioctl, [fd(&udp), libc::SIOCGIFCONF, header]);
            assert!((40..4000).contains(&int(header)));
        }
        for request in [libc::SIOCGIFINDEX, libc::SIOCGIFADDR, libc::SIOCGIFHWADDR] {
            let name = b.text("lo");
            b.fills(ioctl, [fd(&udp), request, name]);
        }
    });
}
