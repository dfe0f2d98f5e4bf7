//! NumPy's `.npy` files, of booleans, integers and floats.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use emberwire_tvm::DType;

use super::array::Array;

const MAGIC: &[u8] = b"\x93NUMPY";
/// The largest file that is read.
const MAX_BYTES: u64 = 256 << 20;
/// How NumPy marks this machine's byte order, and the other.
const NATIVE: char = if cfg!(target_endian = "little") { '<' } else { '>' };
const FOREIGN: char = if cfg!(target_endian = "little") { '>' } else { '<' };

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

/// Writes a file. A failure leaves one that is there as it was.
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
    ensure!(!bytes.starts_with(b"PK"), "it is an .npz archive; save each array with numpy.save");
    let (length, rest) = match bytes.strip_prefix(MAGIC).context("it is not a .npy file")? {
        [1, _, a, b, rest @ ..] => (u16::from_le_bytes([*a, *b]).into(), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        [version @ (0 | 4..), ..] => bail!("version {version} of the .npy format is unknown"),
        _ => bail!("it is truncated"),
    };
    let (header, data) = rest.split_at_checked(length as usize).context("it is truncated")?;
    let header = String::from_utf8_lossy(header).replace('"', "'").replace(' ', "");
    let field = |key: &str, end: char| {
        let value = header.split_once(key).and_then(|(_, rest)| rest.split_once(end));
        value.map(|(value, _)| value)
    };

    let descr = field("'descr':'", '\'').context("it holds records, not plain numbers")?;
    let known =
        TYPES.iter().find(|(name, _)| *name == descr.trim_start_matches(['<', '>', '|', '=']));
    let &(_, dtype) = known.with_context(|| {
        format!("its dtype `{descr}` is not a boolean, an integer or a float of up to 64 bits")
    })?;
    let sizes = field("'shape':(", ')').context("its header has no shape")?.split_terminator(',');
    let sizes = sizes.map(|size| size.trim_end_matches('L').parse::<u32>().map(|n| n as usize));
    let shape: Vec<usize> = sizes.collect::<Result<_, _>>().context("its shape is malformed")?;

    let width = usize::from(dtype.bits / 8);
    let expected = shape.iter().try_fold(width, |total, &size| total.checked_mul(size));
    let (expected, found) = (expected.context("its shape is too large")?, data.len());
    ensure!(found >= expected, "it is truncated: {found} of {expected} bytes of data are there");
    ensure!(found == expected, "{} bytes follow its first array", found - expected);

    let mut data = match header.contains("'fortran_order':True") {
        true => to_row_major(data, &shape, width),
        false => data.to_vec(),
    };
    if descr.starts_with(FOREIGN) {
        data.chunks_mut(width).for_each(<[u8]>::reverse);
    }
    Ok(Array { dtype, shape: shape.into_iter().map(|size| size as i64).collect(), data })
}

fn to_row_major(columns: &[u8], shape: &[usize], width: usize) -> Vec<u8> {
    let element = |mut index: usize| {
        // The last axis is the index's lowest digit, and the position's highest.
        let mut position = 0;
        for &size in shape.iter().rev() {
            position = position * size + index % size;
            index /= size;
        }
        &columns[position * width..][..width]
    };
    (0..columns.len() / width).flat_map(element).copied().collect()
}

fn encode(array: &Array) -> Result<Vec<u8>> {
    let (name, _) = (TYPES.iter().find(|(_, dtype)| *dtype == array.dtype))
        .with_context(|| format!("NumPy has no dtype {}", array.dtype))?;
    let shape: String = array.shape.iter().map(|size| format!("{size},")).collect();
    let header =
        format!("{{'descr': '{NATIVE}{name}', 'fortran_order': False, 'shape': ({shape})}}");
    // The magic, the version and the length take ten bytes, and the data starts on a 64-byte line.
    let width = (10 + header.len() + 1).next_multiple_of(64) - 10 - 1;
    let header = format!("{header:width$}\n");
    let length = u16::try_from(header.len())?.to_le_bytes();
    Ok([MAGIC, &[1, 0], &length, header.as_bytes(), &array.data].concat())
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
            assert_eq!((bytes.len() - array.data.len()) % 64, 0);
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
            (file("{'descr': '<f4', 'shape': (2,)}", &[0; 7]), "7 of 8 bytes"),
            (file("{'descr': '<f4', 'shape': (2,)}", &[0; 9]), "follow"),
        ] {
            let error = parse(&bytes).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
