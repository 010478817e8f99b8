-- Run by test_neovim.py, in a folder that holds the README's init.lua and a racy kernel.rs.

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

dofile("init.lua")
vim.cmd.edit("kernel.rs")
local source = vim.api.nvim_get_current_buf()

wait_for("the confirmed race", function() return lens_starting("Violation confirmed by Coq") end)
local found = vim.diagnostic.get(0)
assert(#found == 1 and found[1].code == "weak-ordering", vim.inspect(found))
local race = found[1]
local underlined = vim.api.nvim_buf_get_text(0, race.lnum, race.col, race.end_lnum, race.end_col, {})
assert(underlined[1] == "Ordering::Relaxed", vim.inspect(underlined))

vim.api.nvim_win_set_cursor(0, { lens_starting("Violation").range.start.line + 1, 0 })
vim.lsp.codelens.run()
wait_for("the witness", function() return buffer_text():find("<- race", 1, true) end)
vim.api.nvim_set_current_buf(source)

vim.api.nvim_win_set_cursor(0, { race.lnum + 1, race.col })
vim.lsp.buf.code_action({
  apply = true,
  filter = function(action) return action.title == "Strengthen to Release" end,
})
wait_for("the fix", function() return buffer_text():find("Ordering::Release", 1, true) end)

-- Once it has asked for lenses after an edit, Neovim's own handler ignores the server's refreshes.
wait_for("the edit to be noticed", function() return lens_starting("Edited") end)

vim.cmd.write()
wait_for("the proof", function() return lens_starting("Proved in Coq") end)
assert(#vim.diagnostic.get(0) == 0, vim.inspect(vim.diagnostic.get(0)))
