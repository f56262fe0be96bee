//! The header of a `.npy` file: a magic string, a version, a length and a Python dictionary.
//!
//! Every number in it is the file's own claim, so nothing is allocated or multiplied unchecked.

use std::io::Read;

use super::element::Element;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself refuses headers of more than 10,000 bytes.
const MAX_TEXT_BYTES: usize = 1 << 16;
/// NumPy pads the header so that the data start at a multiple of this.
const ALIGN_BYTES: usize = 64;

/// What a file says of its matrix.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub element: Element,
    pub by_column: bool,
    pub rows: usize,
    pub columns: usize,
}

impl Header {
    /// The longest header that is read.
    pub const MAX_BYTES: usize = MAGIC.len() + 6 + MAX_TEXT_BYTES;

    /// Reads a header, and leaves `file` at the first number.
    ///
    /// An array of one axis is one vector if it is as long as `dimensions`.
    pub fn read(file: &mut impl Read, dimensions: Option<usize>) -> Result<Self, String> {
        let mut take = |count: usize| {
            let mut bytes = vec![0; count];
            match file.read_exact(&mut bytes) {
                Ok(()) => Ok(bytes),
                Err(error) => Err(format!("cannot read the NumPy header: {error}")),
            }
        };
        let start = take(MAGIC.len() + 2)?;
        let length_bytes = match start.strip_prefix(MAGIC) {
            Some([1, 0]) => 2,
            Some([2 | 3, 0]) => 4,
            Some([major, minor]) => return Err(format!("unknown .npy version {major}.{minor}")),
            _ if start.starts_with(b"PK") => {
                return Err("this is an .npz archive: save one array with numpy.save".into());
            }
            _ => return Err("not a NumPy .npy file".into()),
        };
        let length = take(length_bytes)?;
        let length = length.iter().rfold(0, |n, &b| n << 8 | usize::from(b));
        if length > MAX_TEXT_BYTES {
            return Err(format!("the header claims to have {length} bytes"));
        }
        Self::parse(&String::from_utf8_lossy(&take(length)?), dimensions)
    }

    fn parse(text: &str, dimensions: Option<usize>) -> Result<Self, String> {
        let text = text.replace(char::is_whitespace, "").replace('"', "'");
        let value = |key: &str| match text.split_once(&format!("'{key}':")) {
            Some((_, rest)) => Ok(rest),
            None => Err(format!("the header lacks `{key}`")),
        };
        let Some(descr) = between(value("descr")?, '\'', '\'') else {
            return Err("structured arrays are not supported: save a plain matrix".into());
        };
        let element = descr.parse()?;
        let by_column = match value("fortran_order")? {
            order if order.starts_with("True") => true,
            order if order.starts_with("False") => false,
            _ => return Err("the header's `fortran_order` is neither True nor False".into()),
        };
        let shape = between(value("shape")?, '(', ')').ok_or("the header's shape is no tuple")?;
        // Python 2 wrote an L after long integers.
        let sizes = shape.split_terminator(',');
        let sizes: Vec<_> = sizes.map(|n| n.trim_end_matches('L').parse()).collect();
        let (rows, columns) = match sizes[..] {
            [Ok(rows), Ok(columns)] => (rows, columns),
            [Ok(length)] if Some(length) == dimensions => (1, length),
            _ => return Err(format!("the shape is ({shape:.100}), not (rows, columns)")),
        };
        Ok(Self {
            element,
            by_column,
            rows,
            columns,
        })
    }

    /// The header of a matrix of the type `descr`. It has 128 bytes, whatever the shape.
    pub fn to_bytes(descr: &str, rows: usize, columns: usize) -> Vec<u8> {
        Self::of_shape(descr, false, &format!("{rows}, {columns}"))
    }

    /// The same for one or two axes, whose lengths `shape` lists, in C's order or by column.
    pub fn of_shape(descr: &str, by_column: bool, shape: &str) -> Vec<u8> {
        let order = if by_column { "True" } else { "False" };
        let text =
            format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}");
        let before = MAGIC.len() + 4;
        let length = (before + text.len() + 1).next_multiple_of(ALIGN_BYTES) - before;
        let text = format!("{text:<0$}\n", length - 1);
        let length = (length as u16).to_le_bytes();
        [MAGIC, &[1, 0], &length, text.as_bytes()].concat()
    }
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    Some(text.strip_prefix(open)?.split_once(close)?.0)
}
