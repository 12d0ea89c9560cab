local ffi, sqrt = require("ffi"), math.sqrt
ffi.cdef("typedef struct { double x, y, z, vx, vy, vz, mass; } Body;")

---@param bodies ffi.cdata*
---@param count integer
---@param step number
local function advance(bodies, count, step)
    for i = 0, count - 1 do
        local a = bodies[i]
        for j = i + 1, count - 1 do
            local b = bodies[j]
            local dx, dy, dz = a.x - b.x, a.y - b.y, a.z - b.z
            local square = dx * dx + dy * dy + dz * dz
            local force = step / (square * sqrt(square))
            local on_a, on_b = b.mass * force, a.mass * force
            a.vx, a.vy, a.vz = a.vx - dx * on_a, a.vy - dy * on_a, a.vz - dz * on_a
            b.vx, b.vy, b.vz = b.vx + dx * on_b, b.vy + dy * on_b, b.vz + dz * on_b
        end
        a.x, a.y, a.z = a.x + a.vx * step, a.y + a.vy * step, a.z + a.vz * step
    end
end

---@param size integer
---@return number
return function(size)
    local bodies = ffi.new("Body[5]")
    bodies[0].mass = 40
    for i = 1, 4 do
        local body, radius = bodies[i], 6 * i
        body.x, body.z, body.vy, body.mass = radius, 0.1 * i, sqrt(40 / radius), 0.01 / i
    end
    for _ = 1, size do advance(bodies, 5, 0.01) end
    local sum = 0
    for i = 0, 4 do sum = sum + (bodies[i].x + bodies[i].y + bodies[i].z) end
    return sum
end
