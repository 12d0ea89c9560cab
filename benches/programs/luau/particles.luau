-- Luau's own vectors, which have 32-bit components.
type Particle = { position: vector, velocity: vector }

local UP = vector.create(0, 1, 0)

local function advance(particles: { Particle }, step: number)
    for _, one in particles do
        local position: vector = one.position
        local inward = vector.normalize(-position)
        local pull = inward * (vector.magnitude(position) - 5) + vector.cross(inward, UP)
        local velocity = (one.velocity + pull * step) * 0.99
        one.position, one.velocity = position + velocity * step, velocity
    end
end

return function(size: number): number
    local particles: { Particle }, sum = {}, 0
    for i = 0, 4999 do
        table.insert(particles, { position = vector.create(i % 7 + 3, i % 5 - 2, i % 3 + 1), velocity = vector.create(0, 0, i % 2) })
    end
    for _ = 1, size do advance(particles, 0.02) end
    for _, one in particles do sum += vector.magnitude(one.position) + vector.dot(one.velocity, one.velocity) end
    return sum
end
