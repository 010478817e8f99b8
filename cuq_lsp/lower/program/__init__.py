"""What rustc has decided about a crate: the layout of each type, and the body that each call runs."""
