local Position = world.get_type_by_name("Position")
local Velocity = world.get_type_by_name("Velocity")

function on_update()
    local position = world.get_component(entity, Position)
    local velocity = world.get_component(entity, Velocity)
    position.x = position.x + velocity.x
    position.y = position.y + velocity.y
end
