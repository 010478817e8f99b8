//! A test double. Like the real macros, these rename a function or put marker calls into its body.

use proc_macro::{Delimiter, Group, Ident, TokenStream, TokenTree};

#[proc_macro_attribute]
pub fn kernel(_: TokenStream, item: TokenStream) -> TokenStream {
    let mut tokens: Vec<TokenTree> = item.into_iter().collect();
    let keyword = tokens.iter().position(|token| token.to_string() == "fn").unwrap();
    let name = &tokens[keyword + 1];
    let symbol = format!("cuda_oxide_codegen_v1_cuda_oxide_kernel_246e25db_{name}");
    tokens[keyword + 1] = Ident::new(&symbol, name.span()).into();
    tokens.into_iter().collect()
}

#[proc_macro_attribute]
pub fn device(_: TokenStream, item: TokenStream) -> TokenStream {
    "#[inline(never)]".parse::<TokenStream>().unwrap().into_iter().chain(item).collect()
}

#[proc_macro_attribute]
pub fn launch_bounds(threads: TokenStream, item: TokenStream) -> TokenStream {
    begin_with(&format!("cuda_device::thread::__launch_bounds_config::<{threads}, 0>();"), item)
}

#[proc_macro_attribute]
pub fn cluster_launch(sizes: TokenStream, item: TokenStream) -> TokenStream {
    begin_with(&format!("cuda_device::cluster::__cluster_config::<{sizes}>();"), item)
}

/// Reads `domain = N` and, if it comes next, `block = (X, Y, Z)`.
#[proc_macro_attribute]
pub fn launch_contract(terms: TokenStream, item: TokenStream) -> TokenStream {
    let terms: Vec<TokenTree> = terms.into_iter().collect();
    let mut calls = format!("cuda_device::thread::__launch_contract_config::<{}, false>();", terms[2]);
    if let [_, _, _, _, key, _, TokenTree::Group(block), ..] = &terms[..]
        && key.to_string() == "block"
    {
        calls += &format!("cuda_device::thread::__launch_contract_block_config::<{}>();", block.stream());
    }
    begin_with(&calls, item)
}

/// Reads exactly `"template", out("=r") result, in("l") first, in("r") second`, with any constraints.
#[proc_macro]
pub fn ptx_asm(input: TokenStream) -> TokenStream {
    let words: Vec<String> = input.into_iter().map(|token| token.to_string()).collect();
    let template = words[0].replace('%', "$");
    let constraints = [3, 7, 11].map(|at| words[at].trim_matches(['(', ')', '"'])).join(",");
    let [result, first, second] = [4, 8, 12].map(|at| &words[at]);
    let arguments = format!("b{template}, b\"{constraints}\", b\"\", {first}, {second}");
    format!("{result} = cuda_device::ptx::__ptx_asm_out_2({arguments})").parse().unwrap()
}

fn begin_with(statements: &str, function: TokenStream) -> TokenStream {
    let mut tokens: Vec<TokenTree> = function.into_iter().collect();
    let Some(TokenTree::Group(body)) = tokens.pop() else { panic!("expected a function") };
    let mut code: TokenStream = statements.parse().unwrap();
    code.extend(body.stream());
    let mut longer = Group::new(Delimiter::Brace, code);
    longer.set_span(body.span());
    tokens.into_iter().chain([longer.into()]).collect()
}
