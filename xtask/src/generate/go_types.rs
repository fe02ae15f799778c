//! Reads struct definitions from the reflection data of a 64-bit Linux Go program.
//!
//! Struct tags are the only place that says which empty fields upstream prints: neither its OpenAPI nor its protobuf
//! descriptors do. The offsets follow Go's `internal/abi`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use elf::{ElfBytes, endian::LittleEndian};

const TYPE_FLAGS: usize = 20;
const TYPE_KIND: usize = 23;
const TYPE_NAME: usize = 40;
const ELEMENT: usize = 48;
const MAP_VALUE: usize = 56;
const FIELDS_POINTER: usize = 56;
const FIELD_COUNT: usize = 64;
const PACKAGE: usize = 80;
const FIELDS: usize = 96;
const FIELD_SIZE: usize = 24;
const STRUCT_KIND: u8 = 25;

/// A field's type. A struct is named by its package path, a dot and its name.
pub enum GoType {
    Scalar(&'static str),
    Pointer(Box<GoType>),
    Slice { named: bool, element: Box<GoType> },
    Map(Box<GoType>),
    Struct(String),
}

pub struct GoField<'a> {
    pub name: &'a str,
    pub go_type: GoType,
    tags: &'a str,
}

impl<'a> GoField<'a> {
    /// The comma-separated parts of one tag, such as `json`.
    pub fn tag(&self, key: &str) -> Vec<&'a str> {
        let value = self.tags.split_once(&format!("{key}:\"")).and_then(|(_, rest)| rest.split('"').next());
        value.map(|value| value.split(',').collect()).unwrap_or_default()
    }
}

/// The section of a program that holds its types.
pub struct GoProgram<'a> {
    section: &'a [u8],
    address: u64,
}

impl<'a> GoProgram<'a> {
    pub fn parse(program: &'a [u8]) -> Result<Self> {
        let file = ElfBytes::<LittleEndian>::minimal_parse(program)?;
        let header = file.section_header_by_name(".data.rel.ro")?.context("not a position-independent Go program")?;
        Ok(Self { section: file.section_data(&header)?.0, address: header.sh_addr })
    }

    /// Where each named struct is. One is recognised by its pointer to the fields that directly follow it.
    pub fn structs(&self) -> BTreeMap<String, usize> {
        (0..self.section.len())
            .step_by(8)
            .filter(|&at| self.kind(at).is_ok_and(|kind| kind == STRUCT_KIND))
            .filter(|&at| self.pointer(at + FIELDS_POINTER).is_ok_and(|fields| fields == at + FIELDS))
            .filter_map(|at| Some((self.struct_name(at).ok()?, at)))
            .collect()
    }

    pub fn fields(&self, at: usize) -> Result<Vec<GoField<'a>>> {
        let count = u64::from_le_bytes(self.read(at + FIELD_COUNT)?) as usize;
        (0..count)
            .map(|index| {
                let field = at + FIELDS + index * FIELD_SIZE;
                let (name, tags) = self.name_and_tags(self.pointer(field)?)?;
                let go_type = self.go_type(self.pointer(field + 8)?).with_context(|| format!("field {name}"))?;
                Ok(GoField { name, go_type, tags })
            })
            .collect()
    }

    fn go_type(&self, at: usize) -> Result<GoType> {
        let inner = |offset| self.go_type(self.pointer(at + offset)?).map(Box::new);
        Ok(match self.kind(at)? {
            1 => GoType::Scalar("bool"),
            5 => GoType::Scalar("int32"),
            6 => GoType::Scalar("int64"),
            8 => GoType::Scalar("byte"),
            14 => GoType::Scalar("double"),
            21 => GoType::Map(inner(MAP_VALUE)?),
            22 => GoType::Pointer(inner(ELEMENT)?),
            23 => GoType::Slice { named: self.read::<1>(at + TYPE_FLAGS)?[0] & 4 != 0, element: inner(ELEMENT)? },
            24 => GoType::Scalar("string"),
            STRUCT_KIND => GoType::Struct(self.struct_name(at)?),
            kind => bail!("Go kind {kind} has no place in the table"),
        })
    }

    fn struct_name(&self, at: usize) -> Result<String> {
        let text =
            |offset| Ok::<_, anyhow::Error>(self.name_and_tags(u32::from_le_bytes(self.read(offset)?) as usize)?.0);
        let (_, name) = text(at + TYPE_NAME)?.rsplit_once('.').context("an unnamed struct")?;
        Ok(format!("{}.{name}", text(at + PACKAGE)?))
    }

    fn name_and_tags(&self, at: usize) -> Result<(&'a str, &'a str)> {
        let [flags] = self.read(at)?;
        let mut rest = self.section.get(at + 1..).unwrap_or_default();
        let mut next = || {
            let length = prost::decode_length_delimiter(&mut rest)?;
            let text = rest.split_off(..length).context("a name overruns the section")?;
            Ok::<_, anyhow::Error>(str::from_utf8(text)?)
        };
        Ok((next()?, if flags & 2 == 0 { "" } else { next()? }))
    }

    fn kind(&self, at: usize) -> Result<u8> {
        Ok(self.read::<1>(at + TYPE_KIND)?[0] & 31)
    }

    fn pointer(&self, at: usize) -> Result<usize> {
        let offset = u64::from_le_bytes(self.read(at)?).wrapping_sub(self.address) as usize;
        ensure!(offset < self.section.len(), "a pointer leaves the section");
        Ok(offset)
    }

    fn read<const N: usize>(&self, at: usize) -> Result<[u8; N]> {
        self.section.get(at..).and_then(|rest| rest.first_chunk()).copied().context("a read overruns the section")
    }
}
