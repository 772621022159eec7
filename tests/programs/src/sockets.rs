//! Sockets, on loopback and in the working folder.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};

use crate::support::*;

programs![
    tcp_echo,
    tcp_in_bulk,
    tcp_connect_without_blocking,
    tcp_refused,
    udp_datagrams,
    truncated_datagram,
    many_datagrams_at_once,
    unix_stream,
    unix_datagram,
    pass_descriptor,
    peer_credentials,
    short_address_buffer,
    socket_options,
    receive_times_out,
    peek_and_wait_for_all,
    accept_interrupted,
    busy_polling,
    wait_for_megabytes,
    datagrams_for_many_waiters,
    lingering_close,
];

const LOOPBACK: &str = "127.0.0.1:0";

fn connected() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind(LOOPBACK).unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (client, listener.accept().unwrap().0)
}

unsafe fn message_of(part: &mut iovec) -> msghdr {
    msghdr { msg_iov: part, msg_iovlen: 1, ..zeroed() }
}

/// Trap: a recorder can hang on small replies, with both sides waiting.
unsafe fn tcp_echo() {
    let (mut client, server) = connected();
    let echo = thread::spawn(move || std::io::copy(&mut &server, &mut &server).unwrap());
    let (data, mut back) = (noise(64 * 200), [0; 64]);
    for message in data.chunks(64) {
        client.write_all(message).unwrap();
        client.read_exact(&mut back).unwrap();
        assert_eq!(back, message);
    }
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(echo.join().unwrap(), data.len() as u64);
    show!(client.local_addr(), client.peer_addr(), digest(&data));
}

/// One blocking write is larger than the socket's buffers, and is still not cut short.
unsafe fn tcp_in_bulk() {
    let ((client, mut server), data) = (connected(), noise(1000).repeat(1000));
    let size = 16_384;
    ok(setsockopt(client.as_raw_fd(), SOL_SOCKET, SO_SNDBUF, (&raw const size).cast(), 4));
    let mut back = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| server.read_to_end(&mut back).unwrap());
        assert_eq!((&client).write(&data).unwrap(), data.len());
        client.shutdown(Shutdown::Write).unwrap();
    });
    assert!(back == data);
    show!(digest(&back));
}

unsafe fn tcp_connect_without_blocking() {
    let listener = TcpListener::bind(LOOPBACK).unwrap();
    listener.set_nonblocking(true).unwrap();
    fails(accept(listener.as_raw_fd(), null_mut(), null_mut()), EAGAIN);
    let client =
        TcpStream::connect_timeout(&listener.local_addr().unwrap(), Duration::from_secs(1000))
            .unwrap();
    assert_eq!(poll(&mut readable(listener.as_raw_fd()), 1, -1), 1);
    assert_eq!(listener.accept().unwrap().1, client.local_addr().unwrap());
    show!(client.local_addr(), getpid());
}

/// The port is this program's own, but nothing listens on it.
unsafe fn tcp_refused() {
    let fd = ok(socket(AF_INET, SOCK_STREAM, 0));
    let mut address: sockaddr_in = zeroed();
    (address.sin_family, address.sin_addr.s_addr) = (AF_INET as u16, INADDR_LOOPBACK.to_be());
    ok(bind(fd, (&raw const address).cast(), 16));
    ok(getsockname(fd, (&raw mut address).cast(), &mut 16));
    fails(
        connect(ok(socket(AF_INET, SOCK_STREAM, 0)), (&raw const address).cast(), 16),
        ECONNREFUSED,
    );
    show!(address, getpid());
}

unsafe fn udp_datagrams() {
    let [sender, receiver] = [LOOPBACK; 2].map(|address| UdpSocket::bind(address).unwrap());
    for length in [0, 1, 1400] {
        let (data, mut back) = (noise(length), [0; 2000]);
        sender.send_to(&data, receiver.local_addr().unwrap()).unwrap();
        assert_eq!(receiver.recv_from(&mut back).unwrap(), (length, sender.local_addr().unwrap()));
        assert_eq!(back[..length], data);
        show!(sender.local_addr(), digest(&back));
    }
}

/// With `MSG_TRUNC`, the result is larger than what the call wrote.
unsafe fn truncated_datagram() {
    let ([reader, writer], data) = (new_socket_pair(SOCK_DGRAM), noise(100));
    let mut back = [0_u8; 200];
    put(writer, &data);
    put(writer, &data);
    assert_eq!(recv(reader, back.as_mut_ptr().cast(), 10, MSG_TRUNC), 100);
    assert_eq!((&back[..10], &back[10..]), (&data[..10], &[0; 190][..]));
    let mut part = io_vector(&mut back[100..120]);
    let mut message = message_of(&mut part);
    assert_eq!((recvmsg(reader, &mut message, 0), message.msg_flags), (20, MSG_TRUNC));
    show!(digest(&back));
}

unsafe fn many_datagrams_at_once() {
    let [reader, writer] = new_socket_pair(SOCK_DGRAM);
    let (mut data, mut back) = (noise(24), vec![0; 24]);
    let mut parts =
        [&mut data, &mut back].map(|bytes| bytes.chunks_mut(8).map(io_vector).collect::<Vec<_>>());
    let [mut sent, mut taken] = parts.each_mut().map(|parts| {
        parts
            .iter_mut()
            .map(|part| mmsghdr { msg_hdr: message_of(part), msg_len: 0 })
            .collect::<Vec<_>>()
    });
    assert_eq!(sendmmsg(writer, sent.as_mut_ptr(), 3, 0), 3);
    assert_eq!(recvmmsg(reader, taken.as_mut_ptr(), 3, 0, null_mut()), 3);
    assert!(sent.iter().chain(&taken).all(|message| message.msg_len == 8));
    assert_eq!(back, data);
    show!(back);
}

unsafe fn unix_stream() {
    let listener = UnixListener::bind("socket").unwrap();
    let client = forked(|| UnixStream::connect("socket").unwrap().write_all(&noise(8)).unwrap());
    let (stream, peer) = listener.accept().unwrap();
    show!(get_word(stream.as_raw_fd()), peer, stream.local_addr());
    assert_eq!(try_read(stream.as_raw_fd()), 0);
    reap(client);
}

unsafe fn unix_datagram() {
    let [sender, receiver] = ["sender", "receiver"].map(|path| UnixDatagram::bind(path).unwrap());
    let late = soon(move || sender.send_to(&noise(8), "receiver").unwrap());
    let mut back = [0; 16];
    let (length, from) = receiver.recv_from(&mut back).unwrap();
    assert_eq!((length, from.as_pathname()), (late.join().unwrap(), Some("sender".as_ref())));
    show!(back);
}

/// The descriptor that arrives is stdout, so what goes through it is output.
unsafe fn pass_descriptor() {
    let [reader, writer] = new_socket_pair(SOCK_SEQPACKET);
    let (mut byte, mut control) = ([0], [0_u64; 3]);
    let mut part = io_vector(&mut byte);
    let mut message = msghdr {
        msg_control: control.as_mut_ptr().cast(),
        msg_controllen: 24,
        ..message_of(&mut part)
    };
    let header = CMSG_FIRSTHDR(&message);
    let sender = forked(|| {
        *header = cmsghdr {
            cmsg_len: CMSG_LEN(4) as usize,
            cmsg_level: SOL_SOCKET,
            cmsg_type: SCM_RIGHTS,
        };
        CMSG_DATA(header).cast::<c_int>().write(1);
        assert_eq!(sendmsg(writer, &message, 0), 1);
    });
    assert_eq!(recvmsg(reader, &mut message, MSG_CMSG_CLOEXEC), 1);
    assert_eq!((*header).cmsg_type, SCM_RIGHTS);
    put(CMSG_DATA(header).cast::<c_int>().read(), format!("{}\n", nonce()).as_bytes());
    reap(sender);
}

unsafe fn peer_credentials() {
    let [socket, _] = new_socket_pair(SOCK_STREAM);
    let peer = filled(|peer: *mut ucred| {
        getsockopt(socket, SOL_SOCKET, SO_PEERCRED, peer.cast(), &mut 12)
    });
    assert_eq!((peer.pid, peer.uid), (getpid(), geteuid()));
    show!(peer);
}

/// The length that comes back is the address's, not the part that fitted.
unsafe fn short_address_buffer() {
    let socket = UdpSocket::bind(LOOPBACK).unwrap();
    let (mut address, mut length) = ([0xee_u8; 16], 4);
    ok(getsockname(socket.as_raw_fd(), address.as_mut_ptr().cast(), &mut length));
    assert_eq!((length, &address[4..]), (16, &[0xee; 12][..]));
    show!(address, getpid());
}

unsafe fn socket_options() {
    let (client, _server) = connected();
    client.set_nodelay(true).unwrap();
    client.set_ttl(7).unwrap();
    assert_eq!((client.nodelay().unwrap(), client.ttl().unwrap()), (true, 7));
    assert!(client.take_error().unwrap().is_none());
    let info = filled(|info: *mut [u8; 104]| {
        getsockopt(client.as_raw_fd(), SOL_TCP, TCP_INFO, info.cast(), &mut 104)
    });
    show!(digest(&info), client.local_addr(), getpid());
}

unsafe fn receive_times_out() {
    let ((client, _server), start) = (connected(), Instant::now());
    client.set_read_timeout(Some(MOMENT)).unwrap();
    fails(try_read(client.as_raw_fd()), EAGAIN);
    show!(client.read_timeout(), start.elapsed());
}

/// `MSG_WAITALL` blocks although some bytes are there.
unsafe fn peek_and_wait_for_all() {
    let [reader, writer] = new_socket_pair(SOCK_STREAM);
    put_word(writer, nonce());
    let first = received(16, |buffer| recv(reader, buffer, 16, MSG_PEEK));
    let late = soon(move || put_word(writer, nonce()));
    let all = received(16, |buffer| recv(reader, buffer, 16, MSG_WAITALL));
    assert_eq!((all.len(), &all[..8]), (16, &first[..]));
    late.join().unwrap();
    show!(all);
}

unsafe fn accept_interrupted() {
    let (calls, listener) = (count(SIGALRM, 0), TcpListener::bind(LOOPBACK).unwrap());
    with_alarms(|| fails(accept4(listener.as_raw_fd(), &mut zeroed(), &mut 16, 0), EINTR));
    show!(calls, Instant::now());
}

/// The reader never blocks, so only preemption lets the writer run.
unsafe fn busy_polling() {
    let [reader, writer] = new_socket_pair(SOCK_STREAM);
    let (late, mut word, mut tries) = (soon(move || put_word(writer, nonce())), 0_u64, 0);
    while recv(reader, (&raw mut word).cast(), 8, MSG_DONTWAIT) != 8 {
        assert_eq!(errno(), EAGAIN);
        tries += 1;
    }
    late.join().unwrap();
    show!(word, tries);
}

/// Trap: a call that waits writes to memory of the recorder's, which must be large enough.
unsafe fn wait_for_megabytes() {
    let [reader, writer] = new_socket_pair(SOCK_STREAM);
    for length in [3 << 20, 33 << 20] {
        let mut sent = vec![0; length];
        sent[length - 8..].copy_from_slice(&noise(8));
        thread::scope(|scope| {
            scope.spawn(|| put(writer, &sent));
            let bytes = received(length, |buffer| recv(reader, buffer, length, MSG_WAITALL));
            assert!(bytes == sent, "{} of {length} bytes", bytes.len());
            show!(&bytes[length - 8..]);
        });
    }
}

/// Nor may that memory run short when many threads wait at once.
unsafe fn datagrams_for_many_waiters() {
    const WAITERS: u64 = 120;
    const ROOM: usize = 1 << 20;
    let ([reader, writer], sent) = (new_socket_pair(SOCK_DGRAM), noise(16 * PAGE));
    let all_started = std::sync::Barrier::new(WAITERS as usize + 1);
    in_parallel(WAITERS + 1, |index| {
        all_started.wait();
        if index < WAITERS {
            assert!(get(reader, ROOM) == sent);
        } else {
            thread::sleep(10 * MOMENT);
            (0..WAITERS).for_each(|_| put(writer, &sent));
        }
    });
    show!(digest(&sent));
}

/// With `SO_LINGER`, a call that closes a socket waits for the peer to read.
unsafe fn lingering_close() {
    use std::os::fd::IntoRawFd;
    let closes: [&dyn Fn(c_int) -> c_int; 2] = [&|fd| close(fd), &|fd| dup2(2, fd)];
    for close in closes {
        let listener = TcpListener::bind(LOOPBACK).unwrap();
        let fd = TcpStream::connect(listener.local_addr().unwrap()).unwrap().into_raw_fd();
        let (mut peer, has_begun) = (listener.accept().unwrap().0, AtomicBool::new(false));
        while send(fd, [0_u8; PAGE].as_ptr().cast(), PAGE, MSG_DONTWAIT) > 0 {}
        let patience = linger { l_onoff: 1, l_linger: 1000 };
        ok(setsockopt(fd, SOL_SOCKET, SO_LINGER, (&raw const patience).cast(), 8));
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(20 * MOMENT);
                has_begun.store(true, SeqCst);
                std::io::copy(&mut peer, &mut std::io::sink()).unwrap();
            });
            ok(close(fd));
            assert!(has_begun.load(SeqCst));
        });
        show!(Instant::now());
    }
}
