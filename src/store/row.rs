//! A row's slot: 24 bytes for its image, and either its hidden columns or the link to its undo record.
//!
//! ```text
//!           word                  bits, from the top
//! settled   the stamp's time      GCI 32 | micro 21 | the server's number 8 | flags 3
//! spilled   the stamp's time      place in the packer 32 | 0 21 | 255 | flags 3
//! linked    writer 32 | undo 32   0 61 | flags 3
//! free      0                     the next free slot 32 | 0 32
//! ```

use super::image::Image;
use super::versions::Link;
use super::{RowId, WriterId};
use crate::epoch::Epoch;
use crate::runtime::prefetch;
use crate::stamp::Stamp;

const LIVE: u64 = 1;
const LINKED: u64 = 2;
const AUTHOR: u64 = 4;
const SERVER_AT: u32 = 3;
const MICRO_AT: u32 = 11;
const MICROS: u32 = 1 << 21;
const SPILLED: u8 = u8::MAX;
/// They are searched in turn.
const NUMBERED_SERVERS: usize = 64;

/// The newest version of a row, committed or not. The default is a free slot.
#[derive(Default)]
#[repr(C)]
pub(super) struct Row {
    /// Kept after a delete, for its key, until no reader can need the row.
    pub image: Image,
    word: u64,
    bits: u64,
}

/// A version's hidden columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Pedigree {
    pub gci: Epoch,
    pub author: u8,
    pub stamp: Stamp,
}

impl Row {
    /// Of no version yet.
    #[inline]
    pub fn new(image: &[u8]) -> Self {
        Self { image: Image::new(image), word: 0, bits: 0 }
    }

    #[inline]
    pub fn free(next: RowId) -> Self {
        Self { bits: u64::from(next) << 32, ..Self::default() }
    }

    #[inline]
    pub fn next_free(&self) -> RowId {
        (self.bits >> 32) as RowId
    }

    /// One slot in four lies across two cache lines.
    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch(std::slice::from_ref(&self.image));
        prefetch(std::slice::from_ref(&self.bits));
    }

    #[inline(always)]
    pub fn is_live(&self) -> bool {
        self.bits & LIVE != 0
    }

    /// The undo record of the last change, until every reader sees that change.
    #[inline(always)]
    pub fn link(&self) -> Option<Link> {
        let writer = WriterId::from_bits((self.word >> 32) as u32).filter(|_| self.bits & LINKED != 0)?;
        Some(Link { writer, undo: self.word as u32 })
    }

    #[inline(always)]
    fn server(&self) -> u8 {
        (self.bits >> SERVER_AT) as u8
    }
}

/// Fits a fragment's pedigrees into its rows.
#[derive(Default)]
pub(super) struct Packer {
    /// A server's number is its place here plus one. Id 0 has number 0.
    servers: Vec<u32>,
    /// The epoch and the server of each row that has no room for them.
    spilled: Vec<(Epoch, u32)>,
    vacant: Vec<u32>,
}

impl Packer {
    /// Of a row without a link.
    #[inline(always)]
    pub fn pedigree(&self, row: &Row) -> Pedigree {
        let (gci, server_id) = match row.server() {
            SPILLED => self.spilled[(row.bits >> 32) as usize],
            number => (
                Epoch::new((row.bits >> 32) as u32, row.bits as u32 >> MICRO_AT),
                self.servers.get(usize::from(number).wrapping_sub(1)).copied().unwrap_or(0),
            ),
        };
        Pedigree { gci, author: u8::from(row.bits & AUTHOR != 0), stamp: Stamp { time: row.word, server_id } }
    }

    /// Makes a linked or new row live, and without a link.
    #[inline]
    pub fn settle(&mut self, row: &mut Row, Pedigree { gci, author, stamp }: Pedigree) {
        let packed = match self.number_of(stamp.server_id).filter(|_| gci.micro() < MICROS) {
            Some(number) => u64::from(gci.gci()) << 32 | u64::from(gci.micro()) << MICRO_AT | number << SERVER_AT,
            None => self.spill(gci, stamp.server_id),
        };
        (row.word, row.bits) = (stamp.time, packed | LIVE | if author == 0 { 0 } else { AUTHOR });
    }

    #[inline]
    pub fn link(&mut self, row: &mut Row, link: Link, is_live: bool) {
        self.forget(row);
        (row.word, row.bits) =
            (u64::from(link.writer.bits()) << 32 | u64::from(link.undo), LINKED | u64::from(is_live));
    }

    /// Before a row is overwritten or dropped.
    #[inline]
    pub fn forget(&mut self, row: &Row) {
        if row.server() == SPILLED {
            self.vacant.push((row.bits >> 32) as u32);
        }
    }

    #[inline]
    fn number_of(&mut self, server_id: u32) -> Option<u64> {
        match self.servers.iter().position(|&known| known == server_id) {
            Some(at) => Some(at as u64 + 1),
            None if server_id == 0 => Some(0),
            None => (self.servers.len() < NUMBERED_SERVERS).then(|| {
                self.servers.push(server_id);
                self.servers.len() as u64
            }),
        }
    }

    #[cold]
    fn spill(&mut self, gci: Epoch, server_id: u32) -> u64 {
        let place = self.vacant.pop().unwrap_or_else(|| {
            self.spilled.push(Default::default());
            self.spilled.len() as u32 - 1
        });
        self.spilled[place as usize] = (gci, server_id);
        u64::from(place) << 32 | u64::from(SPILLED) << SERVER_AT
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn every_pedigree_comes_back_and_spilled_ones_leave_nothing_behind() {
        assert_eq!(size_of::<Row>(), 24);
        let (mut rng, mut packer) = (StdRng::seed_from_u64(3), Packer::default());
        let mut rows: Vec<_> = (0..50).map(|_| (Row::new(b"x"), Pedigree::default())).collect();
        for _ in 0..20_000 {
            let (row, pedigree) = rows.choose_mut(&mut rng).unwrap();
            assert_eq!((packer.pedigree(row), row.link().is_some()), (*pedigree, false));
            let link =
                Link { writer: WriterId::from_bits(rng.random_range(1..=u32::MAX)).unwrap(), undo: rng.random() };
            packer.link(row, link, false);
            assert!(row.link() == Some(link) && !row.is_live());
            let micro = *[0, 7, MICROS - 1, MICROS, u32::MAX].choose(&mut rng).unwrap();
            let stamp = Stamp { time: rng.random(), server_id: rng.random_range(0..100) << 24 };
            *pedigree = Pedigree { gci: Epoch::new(rng.random(), micro), author: rng.random_range(0..2), stamp };
            packer.settle(row, *pedigree);
            assert!(row.is_live());
        }
        assert!((1..=rows.len()).contains(&packer.spilled.len()));
    }
}
