//! NumPy's `.npy` files, of booleans, integers and floats.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use emberwire_schema::text::printable;
use emberwire_tvm::DType;
use npyz::{Endianness, NpyHeader, Order, WriteOptions, WriterBuilder};

use super::array::Array;

const MAGIC: &[u8] = b"\x93NUMPY";
/// The largest file that is read.
const MAX_BYTES: u64 = 256 << 20;
/// The longest header that is read. NumPy has the same limit.
const MAX_HEADER_BYTES: usize = 10_000;
/// A header of plain numbers opens two brackets. npyz's parser recurses for each one.
const MAX_BRACKETS: usize = 8;

const HOLDS_RECORDS: &str = "it holds records, not plain numbers";

/// NumPy's name for each dtype, without the byte order.
const TYPES: [(&str, DType); 12] = [
    ("b1", DType::BOOL),
    ("i1", DType::int(8)),
    ("i2", DType::int(16)),
    ("i4", DType::int(32)),
    ("i8", DType::int(64)),
    ("u1", DType::uint(8)),
    ("u2", DType::uint(16)),
    ("u4", DType::uint(32)),
    ("u8", DType::uint(64)),
    ("f2", DType::float(16)),
    ("f4", DType::float(32)),
    ("f8", DType::float(64)),
];

/// Reads a file of any format version, byte order and memory order.
pub fn read(path: &Path) -> Result<Array> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than {} MiB", MAX_BYTES >> 20);
        parse(&bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Writes a file. If that fails, an earlier file at `path` stays as it was.
pub fn write(path: &Path, array: &Array) -> Result<()> {
    let write = || -> Result<()> {
        let bytes = encode(array)?;
        // A rename would replace a link, a pipe or a device, not write to it.
        if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Ok(fs::write(path, bytes)?);
        }
        let partial = path.with_extension(format!("{}.partial", std::process::id()));
        let written = fs::write(&partial, bytes).and_then(|()| fs::rename(&partial, path));
        Ok(written.inspect_err(|_| drop(fs::remove_file(&partial)))?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn parse(bytes: &[u8]) -> Result<Array> {
    let (header, data) = split(bytes)?;
    let header = parse_header(header)?;
    let npyz::DType::Plain(descr) = header.dtype() else { bail!(HOLDS_RECORDS) };
    let name = format!("{}{}", descr.type_char(), descr.size_field());
    let &(_, dtype) = TYPES.iter().find(|(known, _)| *known == name).with_context(|| {
        format!("its dtype `{descr}` is not a boolean, an integer or a float of up to 64 bits")
    })?;

    let width = usize::from(dtype.bits / 8);
    let (expected, found) = (header.len() * width as u64, data.len() as u64);
    ensure!(found >= expected, "it is truncated: {found} of {expected} bytes of data are there");
    ensure!(found == expected, "{} bytes follow its first array", found - expected);

    let mut data = match header.order() {
        Order::C => data.to_vec(),
        Order::Fortran => to_row_major(data, &header, width),
    };
    if ![Endianness::of_machine(), Endianness::Irrelevant].contains(&descr.endianness()) {
        data.chunks_mut(width).for_each(<[u8]>::reverse);
    }
    Ok(Array { dtype, shape: header.shape().iter().map(|&size| size as i64).collect(), data })
}

/// Splits a file into the text of its header and its data.
fn split(bytes: &[u8]) -> Result<(&[u8], &[u8])> {
    ensure!(!bytes.starts_with(b"PK"), "it is an .npz archive; save each array with numpy.save");
    let (length, rest) = match bytes.strip_prefix(MAGIC).context("it is not a .npy file")? {
        [1, _, a, b, rest @ ..] => (u16::from_le_bytes([*a, *b]).into(), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        [version @ (0 | 4..), ..] => bail!("version {version} of the .npy format is unknown"),
        _ => bail!("it is truncated"),
    };
    rest.split_at_checked(length as usize).context("it is truncated")
}

/// Has npyz parse a header, after refusing those on which it would overflow its stack or a count.
fn parse_header(header: &[u8]) -> Result<NpyHeader> {
    let header = canonical(header);
    ensure!(header.len() <= MAX_HEADER_BYTES, "its header is longer than {MAX_HEADER_BYTES} bytes");
    ensure!(header.matches(['{', '[', '(']).count() <= MAX_BRACKETS, HOLDS_RECORDS);
    // The numbers are the sizes and the width of an element, so their product bounds the data.
    let numbers = header.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok());
    let bound: f64 = numbers.map(|number: f64| number.max(1.0)).product();
    ensure!(bound < i64::MAX as f64, "its shape is too large");

    let file = [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes()].concat();
    NpyHeader::from_reader(&file[..])
        .map_err(|error| anyhow!("its header is malformed: {}", printable(&error.to_string())))
}

/// A header as today's NumPy writes it, which is the only form that npyz reads.
///
/// Python 2 wrote sizes as `3L`. Other writers leave out the memory order, and leave out the byte
/// order or give it as `=`.
fn canonical(header: &[u8]) -> String {
    const DESCR: &str = "'descr':'";
    let mut header = String::from_utf8_lossy(header).replace('"', "'");
    header.retain(|c| !c.is_ascii_whitespace() && c != '\0');
    // Of two entries with the same key, the later one counts.
    let header = header.replacen('{', "{'fortran_order':False,", 1);
    let header = header.replace("L,", ",").replace("L)", ")");
    match header.split_once(DESCR) {
        Some((before, descr)) if !descr.starts_with(['<', '>']) && !descr.starts_with("|O") => {
            let (order, descr) = (Endianness::of_machine(), descr.trim_start_matches(['=', '|']));
            format!("{before}{DESCR}{order}{descr}")
        }
        _ => header,
    }
}

/// Reorders elements of `width` bytes so that the last axis changes fastest.
fn to_row_major(data: &[u8], header: &NpyHeader, width: usize) -> Vec<u8> {
    let element = |mut index: u64| {
        let mut position = 0;
        for (size, stride) in header.shape().iter().zip(header.strides()).rev() {
            position += index % size * stride;
            index /= size;
        }
        &data[position as usize * width..][..width]
    };
    (0..header.len()).flat_map(element).copied().collect()
}

fn encode(array: &Array) -> Result<Vec<u8>> {
    let (name, _) = (TYPES.iter().find(|(_, dtype)| *dtype == array.dtype))
        .with_context(|| format!("NumPy has no dtype {}", array.dtype))?;
    let descr = format!("{}{name}", Endianness::of_machine()).parse()?;
    let shape: Vec<u64> = array.shape.iter().map(|&size| size as u64).collect();
    let options = WriteOptions::new_header_only().dtype(npyz::DType::Plain(descr)).shape(&shape);
    let mut bytes = options.writer(Vec::new()).write_header_only()?;
    bytes.extend(&array.data);
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(header: &str, data: &[u8]) -> Vec<u8> {
        [MAGIC, &[1, 0, header.len() as u8, 0], header.as_bytes(), data].concat()
    }

    #[test]
    fn what_is_written_is_read_back() {
        for shape in [vec![], vec![0], vec![3], vec![2, 1, 3]] {
            let data = (0..shape.iter().product::<i64>() as u8 * 2).collect();
            let array = Array { dtype: DType::int(16), shape, data };
            let bytes = encode(&array).unwrap();
            assert_eq!((bytes.len() - array.data.len()) % 16, 0);
            assert_eq!(parse(&bytes).unwrap(), array);
        }
    }

    #[test]
    fn big_endian_columns_become_native_rows() {
        let header = "{'descr': '>u2', 'fortran_order': True, 'shape': (2, 3), }";
        let array = parse(&file(header, &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6])).unwrap();
        assert_eq!(array.data, [1u16, 2, 3, 4, 5, 6].map(u16::to_ne_bytes).concat());
    }

    #[test]
    fn headers_of_python_2_and_of_other_writers_are_read() {
        let data = [1u16, 2].map(u16::to_ne_bytes).concat();
        let expected = Array { dtype: DType::uint(16), shape: vec![1, 2], data: data.clone() };
        for header in [
            "{'descr': '=u2', 'fortran_order': False, 'shape': (1L, 2L), }  \n",
            r#"{"shape": (1, 2), "descr": "u2"}"#,
            "{'descr':'|u2','fortran_order':True,'shape':(1,2,)}\0\0",
        ] {
            assert_eq!(parse(&file(header, &data)).unwrap(), expected, "{header}");
        }
    }

    #[test]
    fn no_prefix_of_a_file_is_accepted() {
        let whole = file("{'descr': '|u1', 'fortran_order': False, 'shape': (2,), }", &[1, 2]);
        assert!(parse(&whole).is_ok());
        assert!((0..whole.len()).all(|length| parse(&whole[..length]).is_err()));
    }

    #[test]
    fn each_refusal_names_its_cause() {
        let huge = "{'descr': '<f8', 'shape': (4000000000, 4000000000, 9)}";
        for (bytes, cause) in [
            (b"1,2,3\n".to_vec(), "not a .npy file"),
            (b"PK\x03\x04".to_vec(), ".npz"),
            (file("{'descr': '|O', 'shape': (1,)}", &[]), "`|O`"),
            (file("{'descr': [('a', '<f4')], 'shape': (1,)}", &[]), "records"),
            (file("{'descr': '<f4', 'shape': (-1,)}", &[]), "malformed"),
            (file(huge, &[]), "too large"),
            (file(&"[".repeat(250), &[]), "records"),
            (file("{'descr': '<c8', 'shape': (1,)}", &[0; 8]), "`<c8`"),
            (file("{'descr': '<f4', 'shape': (2,)}", &[0; 7]), "7 of 8 bytes"),
            (file("{'descr': '<f4', 'shape': (2,)}", &[0; 9]), "follow"),
        ] {
            let error = parse(&bytes).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
