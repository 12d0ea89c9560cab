local ffi, shift, abs, floor = require("ffi"), require("bit").rshift, math.abs, math.floor
local WIDTH, OFFSETS = 200, { 1, -1, 200, -200 }

-- A binary heap, least first.
---@class Queue
---@field estimates integer[]
---@field cells integer[]
---@field count integer
local Queue = {}
Queue.__index = Queue

---@param estimate integer
---@param cell integer
function Queue:push(estimate, cell)
    local estimates, cells, at = self.estimates, self.cells, self.count + 1
    self.count = at
    while at > 1 do
        local parent = shift(at, 1)
        if estimates[parent] <= estimate then break end
        estimates[at], cells[at] = estimates[parent], cells[parent]
        at = parent
    end
    estimates[at], cells[at] = estimate, cell
end

---@return integer
function Queue:pop()
    local estimates, cells, count = self.estimates, self.cells, self.count - 1
    local least, estimate, cell, at = cells[1], estimates[count + 1], cells[count + 1], 1
    self.count = count
    while true do
        local child = 2 * at
        if child > count then break end
        if child < count and estimates[child + 1] < estimates[child] then child = child + 1 end
        if estimate <= estimates[child] then break end
        estimates[at], cells[at] = estimates[child], cells[child]
        at = child
    end
    estimates[at], cells[at] = estimate, cell
    return least
end

---@param costs ffi.cdata*
---@param start integer
---@param goal integer
---@return integer
local function search(costs, start, goal)
    local spent = ffi.new("int32_t[?]", WIDTH * WIDTH, 1000000000)
    spent[start] = 0
    local open = setmetatable({ estimates = {}, cells = {}, count = 0 }, Queue)
    open:push(0, start)
    while open.count > 0 do
        local cell = open:pop()
        if cell == goal then return spent[cell] end
        for index = 1, 4 do
            local next = cell + OFFSETS[index]
            local total = spent[cell] + costs[next]
            if costs[next] > 0 and total < spent[next] then
                spent[next] = total
                open:push(total + abs(next % WIDTH - goal % WIDTH) + abs(floor(next / WIDTH) - floor(goal / WIDTH)), next)
            end
        end
    end
    return -1
end

---@param size integer
---@return integer
return function(size)
    local costs, seed, total = ffi.new("int32_t[?]", WIDTH * WIDTH), 1, 0
    for cell = 0, WIDTH * WIDTH - 1 do
        seed = seed * 16807 % 2147483647
        local x, y = cell % WIDTH, floor(cell / WIDTH)
        costs[cell] = (x == 0 or y == 0 or x == WIDTH - 1 or y == WIDTH - 1) and 0 or seed % 6
    end
    for round = 1, size do total = total + search(costs, WIDTH + round, WIDTH * (WIDTH - 1) - 1 - round) end
    return total
end
