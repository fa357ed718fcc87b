//! The wrappers against their definitions, and against Project Wycheproof's cases.
#![cfg(test)]

mod outside;
mod stack;
mod wrappers;
