//! Files as they really come: compressed, in other encodings, and with something else in their place.

use std::io::{Read, Write};

use flate2::{Compression, write::GzEncoder};
use maxmargin::{
    Error,
    io::{self, CsvReader, SvmlightFormat},
    prelude::*,
};

use crate::common::*;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

#[test]
fn every_encoding_reads_the_same() {
    let text = "größe,y\n1,café\n2,thé\n";
    let latin: Vec<u8> = text.chars().map(|letter| letter as u8).collect();
    let marked = format!("\u{feff}{text}");
    for (bytes, encoding) in [
        (utf16(&marked, u16::to_le_bytes), None),
        (utf16(&marked, u16::to_be_bytes), Some("windows-1252")),
        (utf16(text, u16::to_le_bytes), Some("utf-16le")),
        (latin.clone(), Some("windows-1252")),
        (gzip(&latin), Some("latin1")),
        ([gzip(&text.as_bytes()[..14]), gzip(&text.as_bytes()[14..])].concat(), None),
        (text.replace('é', "e\u{301}").replace('ö', "o\u{308}").into_bytes(), None),
    ] {
        let table =
            encoding.into_iter().fold(CsvReader::new(), CsvReader::with_encoding).read(&bytes[..]).unwrap();
        assert_eq!(table.feature_names(), ["größe"]);
        assert_eq!(table.labels().unwrap(), ["café", "thé"]);
    }
    assert_fails(CsvReader::new().read(&latin[..]), "with_encoding(\"windows-1252\")");
    assert_fails(CsvReader::new().read(&utf16(text, u16::to_le_bytes)[..]), "with_encoding(\"utf-16le\")");
    assert_fails(CsvReader::new().with_encoding("utf-8").read(&latin[..]), "not UTF-8");
    assert_fails(CsvReader::new().with_encoding("klingon").read(&latin[..]), "klingon");
}

#[test]
fn svmlight_data_may_be_compressed_or_utf16() {
    let text = "\u{feff}1 1:2\n-1 2:3\n";
    let plain = SvmlightFormat::new().read(text.as_bytes()).unwrap();
    for bytes in [gzip(text.as_bytes()), utf16(text, u16::to_le_bytes)] {
        assert_eq!(SvmlightFormat::new().read(&bytes[..]).unwrap(), plain);
        assert_eq!(
            SvmlightFormat::new().with_width(2).chunks(&bytes[..], 5).unwrap().next().unwrap().unwrap(),
            plain
        );
    }
}

#[test]
fn other_formats_are_named_and_damage_loses_no_row() {
    let whole = gzip("1 1:2\n".repeat(1000).as_bytes());
    for (bytes, words) in [
        (&b"BZh61AY&SY\x01"[..], "bzip2"),
        (b"\xfd7zXZ\0", "xz"),
        (b"PK\x03\x04", "workbook"),
        (&whole[..whole.len() - 5], "gzip data is damaged"),
    ] {
        assert_fails(SvmlightFormat::new().read(bytes), words);
        assert_fails(CsvReader::new().read(bytes), words);
    }
    assert!(CsvReader::new().read(&b"BZh,y\n1,a"[..]).is_ok());
}

#[test]
fn the_limit_on_a_line_holds_for_the_decompressed_text() {
    let bomb = gzip(&[b'1'; 1 << 20]).repeat(65);
    assert_fails(SvmlightFormat::new().read(&bomb[..]), "64 MiB");
    assert_fails(CsvReader::new().read(b"a,y\n".chain(std::io::repeat(b'1'))), "line 2: it is longer");
    assert_fails(CsvReader::new().read(&bomb[..]), "64 MiB");
}

#[test]
fn errors_name_their_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("survey.txt");
    for text in ["", "a,y\nred,u\n"] {
        std::fs::write(&file, text).unwrap();
        assert_fails(CsvReader::new().read_path(&file), "survey.txt: ");
        assert_fails(io::load_svmlight(&file), "survey.txt: ");
        assert_fails(io::load_model::<Svc<i32>>(&file), "survey.txt: ");
        assert_fails(io::load_libsvm_model::<i32>(&file, 1), "survey.txt: ");
        assert_fails(io::load_liblinear_model::<i32>(&file), "survey.txt: ");
    }
    assert!(matches!(CsvReader::new().read_path(&file), Err(Error::Parse { line: 2, path: Some(_), .. })));
}

#[cfg(unix)]
#[test]
fn saving_replaces_only_a_plain_file_that_may_be_written() {
    use std::os::unix::{
        fs::{FileTypeExt, PermissionsExt, symlink},
        net::UnixListener,
    };
    let folder = tempfile::tempdir().unwrap();
    let [locked, link, target, special, circle] =
        ["locked", "link", "target", "special", "circle"].map(|name| folder.path().join(name));
    let save = |path| io::save_model(&Svc::<u8>::new(), path);

    std::fs::write(&locked, "old").unwrap();
    std::fs::set_permissions(&locked, PermissionsExt::from_mode(0o444)).unwrap();
    assert_fails(save(&locked), "read-only");
    assert_eq!(std::fs::read(&locked).unwrap(), b"old");

    symlink("target", &link).unwrap();
    save(&link).unwrap();
    assert!(link.is_symlink() && io::load_model::<Svc<u8>>(&target).is_ok());

    let _listener = UnixListener::bind(&special).unwrap();
    assert_fails(save(&special), "name a plain file");
    assert!(special.metadata().unwrap().file_type().is_socket());

    symlink("circle", &circle).unwrap();
    assert_fails(save(&circle), "circle");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 5);
}

#[test]
fn a_later_file_may_come_from_another_program() {
    let reader = CsvReader::new().with_category_codes(true).with_categorical(["class"]);
    let first = reader.read(&b"class,male,y\n1,True,a\n2,False,b\n3,True,a"[..]).unwrap();
    let reader = CsvReader::new().with_schema(first.schema().clone());
    let later = reader.read(&b"class,male\n3.0,TRUE\n1.0,false\n01,maybe"[..]).unwrap();
    assert_eq!(later.features(), maxmargin::ndarray::array![[2.0, 1.0], [0.0, 0.0], [3.0, 2.0]]);
    assert_fails(reader.read(&b"class\tmale\ty\n1\t3\tTrue\t\n2\t1\tFalse\t"[..]), "without row names");
    assert_fails(
        reader.with_label("truht").read(&b"class,male,y,truth\n1,True,a,b"[..]),
        "no column \"truht\"",
    );
}

#[test]
fn a_decimal_comma_holds_for_later_files_and_for_labels() {
    let first = CsvReader::new().read(&b"a;y\n1,5;u\n2,5;v"[..]).unwrap();
    let later = CsvReader::new().with_schema(first.schema().clone()).read(&b"a;y\n2,125;u"[..]).unwrap();
    assert_eq!(later.features()[[0, 0]], 2.125);
    let halves = CsvReader::new().with_label("y").read(&b"a;y\n1;0,5\n2;1,5"[..]).unwrap();
    assert_eq!(halves.numeric_labels().unwrap(), [0.5, 1.5]);
}

#[test]
fn a_word_that_starts_like_a_month_is_no_date() {
    let text = "family,x,y\nMarried 1-2 kids,1,a\nMarried 3-4 kids,2,b";
    assert_eq!(CsvReader::new().with_text_encoded(true).read(text.as_bytes()).unwrap().features().ncols(), 3);
}

/// It needs the right to change owners, and tests nothing more without that.
#[cfg(unix)]
#[test]
fn saving_keeps_the_owner_the_group_and_the_permissions() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("service.model");
    std::fs::write(&path, "old").unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
    chown(&path, Some(1234), Some(4321)).ok();
    let access = || path.metadata().map(|file| (file.uid(), file.gid(), file.mode())).unwrap();
    let before = access();
    io::save_model(&Svc::<i32>::new(), &path).unwrap();
    assert_eq!(access(), before);
}

#[cfg(target_os = "linux")]
#[test]
fn saving_keeps_the_access_control_list() {
    const NAME: &str = "system.posix_acl_access";
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let path = folder.path().join("service.model");
    std::fs::write(&path, "old").unwrap();
    // Version 2, and then a tag, the rights and an id for the owner, user 1234, the group, the mask and the others.
    let entries =
        [(1u16, 6u16, u32::MAX), (2, 4, 1234), (4, 0, u32::MAX), (16, 4, u32::MAX), (32, 0, u32::MAX)];
    let mut list = 2u32.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        list.extend([&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    // Not every file system has such lists.
    let is_set = rustix::fs::setxattr(&path, NAME, &list, rustix::fs::XattrFlags::empty()).is_ok();
    io::save_model(&Svc::<i32>::new(), &path).unwrap();
    let mut kept = [0; 100];
    let length = rustix::fs::getxattr(&path, NAME, &mut kept).ok();
    assert_eq!(length.map(|length| &kept[..length]), is_set.then_some(&list[..]));
}

#[cfg(target_os = "linux")]
#[test]
fn saving_does_not_replace_the_file_behind_an_open_stream() {
    use std::os::fd::AsRawFd;
    let log = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&log, "a line").unwrap();
    let error = io::save_model(&Svc::<i32>::new(), format!("/dev/fd/{}", log.as_raw_fd())).unwrap_err();
    assert!(error.to_string().contains("open stream"), "{error}");
    assert_eq!(std::fs::read_to_string(&log).unwrap(), "a line");
}

/// So a process that is killed meanwhile leaves nothing behind.
#[cfg(target_os = "linux")]
#[test]
fn a_file_has_no_name_while_it_is_written() {
    struct FilesIn<'a>(&'a std::path::Path);
    impl serde::Serialize for FilesIn<'_> {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            self.0.read_dir().unwrap().count().serialize(serializer)
        }
    }
    // Some file systems have no nameless files, but the one in memory does.
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    io::save_model(&FilesIn(folder.path()), folder.path().join("model")).unwrap();
    assert_eq!(io::load_model::<usize>(folder.path().join("model")).unwrap(), 0);
}

#[test]
fn a_file_is_compressed_as_its_name_says() {
    let (folder, (x, y)) = (tempfile::tempdir().unwrap(), noisy(20, 2, 1.0, 0));
    let [rows, own, foreign] = ["rows.svm.gz", "model.GZ", "libsvm.gz"].map(|name| folder.path().join(name));
    let model = fitted(Svc::new(), &x, &y);
    SvmlightFormat::new().write_path(&x, &y, &rows).unwrap();
    io::save_model(&model, &own).unwrap();
    io::save_libsvm_model(&model, &foreign).unwrap();
    assert!([&rows, &own, &foreign].iter().all(|path| std::fs::read(path).unwrap().starts_with(b"\x1f\x8b")));
    assert_eq!(io::load_svmlight(rows).unwrap().0.to_dense(), x);
    assert_eq!(scores(&io::load_model::<Svc<usize>>(own).unwrap(), &x), scores(&model, &x));
    assert_close(
        &scores(&io::load_libsvm_model::<usize>(foreign, 2).unwrap(), &x),
        &scores(&model, &x),
        1e-12,
    );
    assert_fails(io::save_model(&model, folder.path().join("model.xz")), "would not be compressed");
}
