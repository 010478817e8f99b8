- id: cuq
  name: cuq
  description: Checks Rust GPU kernels under the PTX memory model
  entry: cuq-lsp check
  language: python
  files: '(\.rs|(^|/)Cargo\.(toml|lock))$'
  # An edit to a helper can break a kernel in any file, and unchanged kernels come from the cache.
  pass_filenames: false
