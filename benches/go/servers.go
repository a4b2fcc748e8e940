// The programs that move bytes.

package main

import (
	"bytes"
	"errors"
	"io"
	"net"
	"time"
)

// listen listens, and tells the driver where.
func listen() (net.Listener, error) {
	l, err := net.Listen("tcp", loopback)
	if err == nil {
		announceServer(l.Addr())
	}
	return l, err
}

func server(handle func(net.Conn)) func(args) error {
	return func(args) error {
		l, err := listen()
		if err != nil {
			return err
		}
		return acceptLoop(l, handle)
	}
}

func acceptLoop(l net.Listener, handle func(net.Conn)) error {
	for {
		if err := acceptOne(l, handle); err != nil {
			return err
		}
	}
}

func acceptOne(l net.Listener, handle func(net.Conn)) error {
	c, err := l.Accept()
	if err != nil {
		return err
	}
	go func() {
		defer c.Close()
		handle(c)
	}()
	return nil
}

// readRequests passes on what arrives, and pushes the deadline forward each time.
func readRequests(c net.Conn, handle func([]byte) error) {
	buf := make([]byte, bufferSize)
	for {
		c.SetDeadline(time.Now().Add(idleTimeout))
		n, err := c.Read(buf)
		if err != nil || handle(buf[:n]) != nil {
			return
		}
	}
}

func echo(c net.Conn) {
	readRequests(c, func(request []byte) error {
		_, err := c.Write(request)
		return err
	})
}

func blockingEcho(c net.Conn) {
	readRequests(c, func(request []byte) error {
		block(query)
		_, err := c.Write(request)
		return err
	})
}

func pipeline(c net.Conn) {
	requests := make(chan []byte, pipelineCapacity)
	replies := make(chan []byte, pipelineCapacity)
	defer close(requests)
	go func() {
		defer close(replies)
		for request := range requests {
			replies <- request
		}
	}()
	go func() {
		for reply := range replies {
			if _, err := c.Write(reply); err != nil {
				c.Close()
			}
		}
	}()
	readRequests(c, func(request []byte) error {
		requests <- bytes.Clone(request)
		return nil
	})
}

// No connection is tied to a thread, so the worker that compute reports is 0.
func compute(c net.Conn) {
	answerRequests(c, func([]byte) uint64 { return 0 })
}

// answerRequests does the work that each request asks for.
// report gives the number that a reply can carry.
func answerRequests(c net.Conn, report func([]byte) uint64) {
	message := make([]byte, messageLen)
	for {
		c.SetDeadline(time.Now().Add(idleTimeout))
		if _, err := io.ReadFull(c, message); err != nil {
			return
		}
		answer(message, report(message))
		if _, err := c.Write(message); err != nil {
			return
		}
	}
}

// mux has one reader, one writer, and a goroutine for each stream that echoes its frames.
func mux(c net.Conn) {
	replies := make(chan []byte, pipelineCapacity)
	go func() {
		for frame := range replies {
			if _, err := c.Write(frame); err != nil {
				return
			}
		}
	}()
	streams := map[byte]chan []byte{}
	for {
		frame := make([]byte, frameLen)
		if _, err := io.ReadFull(c, frame); err != nil {
			return
		}
		frames, ok := streams[frame[0]]
		if !ok {
			frames = make(chan []byte, pipelineCapacity)
			streams[frame[0]] = frames
			go func() {
				for frame := range frames {
					replies <- frame
				}
			}()
		}
		frames <- frame
	}
}

func copyBack(c net.Conn) {
	io.Copy(c, c)
}

func udp(args) error {
	packetConn, err := net.ListenPacket("udp", loopback)
	if err != nil {
		return err
	}
	c := packetConn.(*net.UDPConn)
	announceServer(c.LocalAddr())
	buf := make([]byte, bufferSize)
	for {
		// The AddrPort methods allocate nothing.
		n, from, err := c.ReadFromUDPAddrPort(buf)
		if err != nil {
			return err
		}
		if _, err := c.WriteToUDPAddrPort(buf[:n], from); err != nil {
			return err
		}
	}
}

func dial(a args) error {
	l, err := net.Listen("tcp", loopback)
	if err != nil {
		return err
	}
	go acceptLoop(l, echoOneByte)
	address, buf := l.Addr().String(), make([]byte, 2)
	return measure(a.duration, dialBatch, func() error {
		for range dialBatch {
			if err := exchangeOneByte(address, buf); err != nil {
				return err
			}
		}
		return nil
	})
}

func exchangeOneByte(address string, buf []byte) error {
	c, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := c.Write(buf[:1]); err != nil {
		return err
	}
	if _, err := io.ReadFull(c, buf); err != io.ErrUnexpectedEOF {
		return errors.Join(errors.New("the reply is not one byte"), err)
	}
	return nil
}

func echoOneByte(c net.Conn) {
	buf := make([]byte, 1)
	if _, err := c.Read(buf); err == nil {
		c.Write(buf)
	}
}
