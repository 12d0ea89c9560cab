local LINES = {
    "[mood:angry] Halt, $name! The toll is $toll coins, and not one less.",
    "I have walked from $town since dawn. [pause:2] Surely you can let me pass?",
    "[mood:calm] Then tell me, $name: what did the miller hide in the old well?",
    "Nothing but water, [shake] and 3 rusty keys. [pause:1] Ask anyone in $town.",
}
local MARKS = { [","] = true, ["."] = true, ["!"] = true, ["?"] = true, [":"] = true }

local function is_letter(letter)
    return letter >= "a" and letter <= "z" or letter >= "A" and letter <= "Z" or letter >= "0" and letter <= "9"
end

local function tokenize(line)
    local tokens, at = {}, 1
    while at <= #line do
        local start, letter = at, line:sub(at, at)
        at = at + 1
        if MARKS[letter] then
            table.insert(tokens, { kind = "mark", text = letter })
        elseif letter == "[" then
            while line:sub(at, at) ~= "]" do at = at + 1 end
            local verb, argument = line:sub(start + 1, at - 1):match("([^:]*):?(.*)")
            table.insert(tokens, { kind = "command", verb = verb, argument = argument })
            at = at + 1
        elseif letter ~= " " then
            while at <= #line and is_letter(line:sub(at, at)) do at = at + 1 end
            local text = line:sub(start, at - 1)
            table.insert(tokens, text:sub(1, 1) == "$" and { kind = "variable", key = text:sub(2) } or { kind = "word", text = text })
        end
    end
    return tokens
end

---@param size integer
---@return integer
return function(size)
    local variables, counts, total = { name = "Ada", town = "Eastmarch", toll = "0" }, {}, 0
    for turn = 0, size - 1 do
        variables.toll = tostring(turn % 100)
        local spoken = {}
        for _, one in ipairs(tokenize(LINES[turn % 4 + 1])) do
            if one.kind == "word" then
                local key = one.text:lower()
                counts[key] = (counts[key] or 0) + 1
                table.insert(spoken, " " .. one.text)
            elseif one.kind == "mark" then
                table.insert(spoken, one.text)
            elseif one.kind == "variable" then
                table.insert(spoken, " " .. variables[one.key])
            else
                total = total + (one.verb == "pause" and (tonumber(one.argument) or 0) or #one.argument)
            end
        end
        total = total + #table.concat(spoken)
    end
    for word, count in pairs(counts) do total = total + #word * count end
    return total
end
