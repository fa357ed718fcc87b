//! The public matrix A, and the layout that every operand of a product has.

use std::sync::OnceLock;

use kwaay_split_kem::wipe::Blank;

use crate::params::{N, N_BAR};

/// A, which receiver keys need.
pub(crate) static A: Matrix = Matrix::new(Source::A);

/// Aᵀ, which sender keys need.
pub(crate) static A_TRANSPOSED: Matrix = Matrix::new(Source::Transposed(&A));

/// An n × n matrix, which a kernel expands on first use.
pub(crate) struct Matrix {
    pub(crate) source: Source,
    /// Plain, then paired. A kernel uses one form only, so a process keeps one.
    pub(crate) forms: [OnceLock<&'static [Row]>; 2],
}

impl Matrix {
    pub(crate) const fn new(source: Source) -> Self {
        Self { source, forms: [const { OnceLock::new() }; 2] }
    }
}

pub(crate) enum Source {
    A,
    /// Aᵀ, which is quicker to make if this copy of A is already expanded.
    Transposed(&'static Matrix),
    /// These rows, over and over.
    #[cfg(test)]
    Repeating(Box<Columns>),
}

/// n, rounded up to whole vectors of every kernel.
pub(crate) const PADDED: usize = N.next_multiple_of(32);

/// n coefficients, then zeros.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Row(pub(crate) [i16; PADDED]);

impl Blank for Row {
    const BLANK: Self = Self([0; PADDED]);
}

/// An n × n̄ matrix, transposed so that a product is made of dot products of rows.
pub(crate) type Columns = [Row; N_BAR];
