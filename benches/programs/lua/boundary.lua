local ffi, work = require("ffi"), {}

---@param a integer
---@param b integer
---@return integer
function work.add(a, b) return a + b end

---@param add fun(a: integer, b: integer): integer
---@param count integer
---@return integer
function work.call_native(add, count)
    local sum = 0
    for i = 0, count - 1 do sum = add(sum, i) end
    return sum
end

-- The game's structs are reached in place, through the FFI. mlua's userdata fields are far slower.
ffi.cdef("typedef struct { double x, y, speed_x, speed_y, drag, weight; int64_t frames; } Mover;")
local mover_pointer = ffi.typeof("Mover*")

-- The address is a number, because LuaJIT does not compile a cast from light userdata.
---@param address integer
---@param delta number
function work.tick(address, delta)
    local mover = ffi.cast(mover_pointer, address)
    local keep = 1.0 - mover.drag * delta
    mover.speed_x = mover.speed_x * keep
    mover.speed_y = mover.speed_y * keep - mover.weight * delta
    mover.x = mover.x + mover.speed_x * delta
    mover.y = mover.y + mover.speed_y * delta
    mover.frames = mover.frames + 1
end

local events, tally = {}, { total = 0 }

---@param step integer
local function count(step)
    local own = 0
    while true do
        coroutine.yield()
        own = own + step
        tally.total = tally.total + own
    end
end

---@param size integer
function work.start_events(size)
    for step = 1, size do
        events[step] = coroutine.create(count)
        coroutine.resume(events[step], step)
    end
end

-- The scheduler is in Lua too, so that a resumption does not pay for mlua.
---@return integer
function work.resume_events()
    for index = 1, #events do coroutine.resume(events[index]) end
    return tally.total
end

return work
