local WIDTH = 200
local OFFSETS = { 1, -1, WIDTH, -WIDTH }

-- A binary heap, least first.
type Queue = { estimates: { number }, cells: { number }, count: number }

local function push(queue: Queue, estimate: number, cell: number)
    local estimates, cells, at = queue.estimates, queue.cells, queue.count + 1
    queue.count = at
    while at > 1 do
        local parent = at // 2
        if estimates[parent] <= estimate then break end
        estimates[at], cells[at] = estimates[parent], cells[parent]
        at = parent
    end
    estimates[at], cells[at] = estimate, cell
end

local function pop(queue: Queue): number
    local estimates, cells, count = queue.estimates, queue.cells, queue.count - 1
    local least, estimate, cell, at = cells[1], estimates[count + 1], cells[count + 1], 1
    queue.count = count
    while true do
        local child = 2 * at
        if child > count then break end
        if child < count and estimates[child + 1] < estimates[child] then child += 1 end
        if estimate <= estimates[child] then break end
        estimates[at], cells[at] = estimates[child], cells[child]
        at = child
    end
    estimates[at], cells[at] = estimate, cell
    return least
end

-- Cell 0 is on the border, where no search looks, so the tables need not hold it.
local function search(costs: { number }, start: number, goal: number): number
    local spent = table.create(#costs, 1000000000)
    spent[start] = 0
    local open: Queue = { estimates = {}, cells = {}, count = 0 }
    push(open, 0, start)
    while open.count > 0 do
        local cell = pop(open)
        if cell == goal then return spent[cell] end
        for _, offset in OFFSETS do
            local next = cell + offset
            local total = spent[cell] + costs[next]
            if costs[next] > 0 and total < spent[next] then
                spent[next] = total
                push(open, total + math.abs(next % WIDTH - goal % WIDTH) + math.abs(next // WIDTH - goal // WIDTH), next)
            end
        end
    end
    return -1
end

return function(size: number): number
    local costs, seed, total = table.create(WIDTH * WIDTH - 1, 0), 16807, 0
    for cell = 1, #costs do
        seed = seed * 16807 % 2147483647
        local x, y = cell % WIDTH, cell // WIDTH
        costs[cell] = if x == 0 or y == 0 or x == WIDTH - 1 or y == WIDTH - 1 then 0 else seed % 6
    end
    for round = 1, size do total += search(costs, WIDTH + round, WIDTH * (WIDTH - 1) - 1 - round) end
    return total
end
