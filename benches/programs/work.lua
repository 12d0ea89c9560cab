local work = {}

---@param n integer
---@return integer
local function fib(n)
    if n < 2 then return n end
    return fib(n - 1) + fib(n - 2)
end
work.fib = fib

-- A byte array through the FFI, which is LuaJIT's fastest way to hold flags.
local ffi = require("ffi")

---@param limit integer
---@return integer
function work.sieve(limit)
    local composite = ffi.new("uint8_t[?]", limit + 1)
    local primes = 0
    for n = 2, limit do
        if composite[n] == 0 then
            primes = primes + 1
            for multiple = n * n, limit, n do composite[multiple] = 1 end
        end
    end
    return primes
end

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

return work
