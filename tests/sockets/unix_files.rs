//! Which files a Unix listener removes.

use std::os::unix::net as std_unix;
use std::{env, fs};

use gonet::net::{self, UnixListener, UnixNetwork};

use crate::common::{from_both, in_child};
use crate::fixtures::Place;

fn listen(place: &Place) -> UnixListener {
    net::listen_unix("unix", &place.addr(UnixNetwork::Stream)).unwrap()
}

#[test]
fn a_drop_removes_the_file_unless_told_not_to() {
    from_both(|| {
        let place = Place::new();
        for network in ["unix", "unixpacket"] {
            drop(net::listen(network, place.name()).unwrap());
            assert!(!place.path.exists());
        }
        listen(&place).set_unlink_on_close(false);
        assert!(place.path.exists());
    });
}

#[test]
fn a_successors_file_is_left_alone() {
    from_both(|| {
        let place = Place::new();
        let old = listen(&place);
        fs::remove_file(&place.path).unwrap();
        let _successor = listen(&place);
        old.close().unwrap();
        net::dial("unix", place.name()).unwrap();
    });
}

#[test]
fn a_failed_listen_leaves_what_was_in_its_way() {
    from_both(|| {
        let place = Place::new();
        fs::write(&place.path, "precious").unwrap();
        net::listen("unix", place.name()).unwrap_err();
        assert_eq!(fs::read(&place.path).unwrap(), b"precious");
    });
}

#[test]
fn a_relative_path_is_removed_from_where_it_was_made() {
    in_child(|| {
        let (here, there) = (Place::new(), Place::new());
        let _namesake = listen(&there);
        env::set_current_dir(&here.dir).unwrap();
        let listener = net::listen("unix", "socket").unwrap();
        assert_eq!(listener.addr().to_string(), "socket");
        env::set_current_dir(&there.dir).unwrap();
        listener.close().unwrap();
        assert!(!here.path.exists() && there.path.exists());
    });
}

#[test]
fn neither_an_export_nor_an_import_removes_the_file_unless_told_to() {
    from_both(|| {
        let place = Place::new();
        let exported = std_unix::UnixListener::try_from(listen(&place)).unwrap();
        net::file_listener(&exported).unwrap().close().unwrap();
        drop(UnixListener::try_from(exported.try_clone().unwrap()).unwrap());
        assert!(place.path.exists());

        UnixListener::try_from(exported)
            .unwrap()
            .set_unlink_on_close(true);
        assert!(!place.path.exists());
    });
}
