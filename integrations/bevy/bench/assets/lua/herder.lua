local Position = world.get_type_by_name("Position")
local Velocity = world.get_type_by_name("Velocity")

function on_update()
    for _, row in ipairs(world.query():component(Position):component(Velocity):build()) do
        local components = row:components()
        local position, velocity = components[1], components[2]
        position.x = position.x + velocity.x
        position.y = position.y + velocity.y
    end
end
