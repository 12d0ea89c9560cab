type Body = { x: number, y: number, z: number, vx: number, vy: number, vz: number, mass: number }

local function advance(bodies: { Body }, step: number)
    for i, a in bodies do
        local x, y, z, vx, vy, vz, mass = a.x, a.y, a.z, a.vx, a.vy, a.vz, a.mass
        for j = i + 1, #bodies do
            local b = bodies[j]
            local dx, dy, dz = x - b.x, y - b.y, z - b.z
            local square = dx * dx + dy * dy + dz * dz
            local force = step / (square * math.sqrt(square))
            local onA, onB = b.mass * force, mass * force
            vx -= dx * onA; vy -= dy * onA; vz -= dz * onA
            b.vx += dx * onB; b.vy += dy * onB; b.vz += dz * onB
        end
        a.vx, a.vy, a.vz = vx, vy, vz
        a.x, a.y, a.z = x + vx * step, y + vy * step, z + vz * step
    end
end

return function(size: number): number
    local bodies: { Body } = { { x = 0, y = 0, z = 0, vx = 0, vy = 0, vz = 0, mass = 40 } }
    for i = 1, 4 do
        local radius = 6 * i
        table.insert(bodies, { x = radius, y = 0, z = 0.1 * i, vx = 0, vy = math.sqrt(40 / radius), vz = 0, mass = 0.01 / i })
    end
    for _ = 1, size do advance(bodies, 0.01) end
    local sum = 0
    for _, body in bodies do sum += body.x + body.y + body.z end
    return sum
end
