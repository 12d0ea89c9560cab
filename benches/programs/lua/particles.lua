local ffi, sqrt = require("ffi"), math.sqrt
ffi.cdef("typedef struct { double x, y, z; } Vector; typedef struct { Vector position, velocity; } Particle;")

-- LuaJIT's compiler removes the allocations of these structs.
---@class Vector
---@field x number
---@field y number
---@field z number
local methods, Vector = {}, nil
Vector = ffi.metatype("Vector", {
    __index = methods,
    __add = function(a, b) return Vector(a.x + b.x, a.y + b.y, a.z + b.z) end,
    __mul = function(a, by) return Vector(a.x * by, a.y * by, a.z * by) end,
    __unm = function(a) return Vector(-a.x, -a.y, -a.z) end,
})

---@param other Vector
---@return number
function methods:dot(other) return self.x * other.x + self.y * other.y + self.z * other.z end
---@return number
function methods:length() return sqrt(self:dot(self)) end
---@return Vector
function methods:normalized() return self * (1 / self:length()) end

---@param other Vector
---@return Vector
function methods:cross(other)
    return Vector(self.y * other.z - self.z * other.y, self.z * other.x - self.x * other.z, self.x * other.y - self.y * other.x)
end

local UP, COUNT = Vector(0, 1, 0), 5000

---@param particles ffi.cdata*
---@param step number
local function advance(particles, step)
    for i = 0, COUNT - 1 do
        local one = particles[i]
        local inward = (-one.position):normalized()
        local pull = inward * (one.position:length() - 5) + inward:cross(UP)
        local velocity = (one.velocity + pull * step) * 0.99
        one.position, one.velocity = one.position + velocity * step, velocity
    end
end

---@param size integer
---@return number
return function(size)
    local particles, sum = ffi.new("Particle[?]", COUNT), 0
    for i = 0, COUNT - 1 do
        particles[i].position, particles[i].velocity = Vector(i % 7 + 3, i % 5 - 2, i % 3 + 1), Vector(0, 0, i % 2)
    end
    for _ = 1, size do advance(particles, 0.02) end
    for i = 0, COUNT - 1 do
        local one = particles[i]
        sum = sum + (one.position:length() + one.velocity:dot(one.velocity))
    end
    return sum
end
