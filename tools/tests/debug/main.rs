//! The debugger, driven as an editor drives it: through the pipes of `bp debug`, and over loopback.

mod attaching;
mod breakpoints;
mod editor;
mod going_back;
mod launching;
mod stepping;
mod variables;
