//! A test double. Cuq reads both of these attributes from the source.

use proc_macro::TokenStream;

#[proc_macro_attribute]
pub fn kernel(_: TokenStream, item: TokenStream) -> TokenStream {
    let mut marked: TokenStream = "#[unsafe(no_mangle)]".parse().unwrap();
    marked.extend(item);
    marked
}

#[proc_macro_attribute]
pub fn address_space(_: TokenStream, item: TokenStream) -> TokenStream {
    item
}
