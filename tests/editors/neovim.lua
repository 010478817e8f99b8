-- Run by test_neovim.py, in a cargo package that holds the README's init.lua and a racy kernel.rs.

local function wait_for(what, condition)
  assert(vim.wait(200000, condition, 20), "gave up waiting for " .. what)
end

local function lens_starting(prefix)
  for _, item in ipairs(vim.lsp.codelens.get({ bufnr = 0 })) do
    if vim.startswith(item.lens.command.title, prefix) then
      return item.lens
    end
  end
end

local function buffer_text()
  return table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, true), "\n")
end

local function diagnostics_of(source)
  return vim.tbl_filter(function(each) return each.source == source end, vim.diagnostic.get(0))
end

local function choose_action(title)
  vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.title == title end })
end

dofile("init.lua")
-- Without the standard library it starts quickly, and still runs `cargo check` on each save.
vim.lsp.config("rust_analyzer", {
  cmd = { "rust-analyzer" },
  filetypes = { "rust" },
  root_markers = { "Cargo.toml" },
  settings = { ["rust-analyzer"] = { cargo = { sysroot = vim.NIL }, lens = { enable = false } } },
})
vim.lsp.enable("rust_analyzer")
vim.cmd.edit("kernel.rs")
local source = vim.api.nvim_get_current_buf()

wait_for("the confirmed race", function() return lens_starting("Violation confirmed by Coq") end)
wait_for("rust-analyzer to find no `nvptx` on the host", function() return #diagnostics_of("rustc") > 0 end)
local found = diagnostics_of("cuq")
assert(#found == 1 and found[1].code == "weak-ordering", vim.inspect(found))
local race = found[1]
local underlined = vim.api.nvim_buf_get_text(0, race.lnum, race.col, race.end_lnum, race.end_col, {})
assert(underlined[1] == "Ordering::Relaxed", vim.inspect(underlined))

vim.api.nvim_win_set_cursor(0, { lens_starting("Violation").range.start.line + 1, 0 })
vim.lsp.codelens.run()
wait_for("the witness", function() return buffer_text():find("<- race", 1, true) end)
vim.api.nvim_set_current_buf(source)

vim.api.nvim_win_set_cursor(0, { race.lnum + 1, race.col })
choose_action("Show the race")
wait_for("the witness again", function() return buffer_text():find("<- race", 1, true) end)
vim.api.nvim_set_current_buf(source)

vim.api.nvim_win_set_cursor(0, { race.lnum + 1, race.col })
choose_action("Strengthen to Release")
wait_for("the fix", function() return buffer_text():find("Ordering::Release", 1, true) end)

-- Once it has asked for lenses after an edit, Neovim's own handler ignores the server's refreshes.
wait_for("the edit to be noticed", function() return lens_starting("Edited") end)

vim.cmd.write()
wait_for("the proof", function() return lens_starting("Proved in Coq") end)
assert(#diagnostics_of("cuq") == 0, vim.inspect(vim.diagnostic.get(0)))

local analyzer = vim.lsp.get_clients({ name = "rust_analyzer" })[1]
wait_for("rust-analyzer's outline", function()
  local request = { textDocument = vim.lsp.util.make_text_document_params(source) }
  local answer = analyzer:request_sync("textDocument/documentSymbol", request, 10000, source)
  return answer and answer.result and answer.result[1].name == "publish"
end)
