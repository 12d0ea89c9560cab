local IDLE, PATROL, CHASE, ATTACK, FLEE = 0, 1, 2, 3, 4

---@param listeners fun(value: integer)[]
---@param value integer
local function broadcast(listeners, value)
    for index = 1, #listeners do listeners[index](value) end
end

---@class Agent
local Agent = {}
Agent.__index = Agent

---@param sides integer
---@return integer
function Agent:roll(sides)
    self.seed = self.seed * 16807 % 2147483647
    return self.seed % sides
end

---@param to integer
function Agent:enter(to)
    self.state = to
    broadcast(self.on_changed, to)
end

function Agent:think()
    local state = self.state
    if state == IDLE then
        self.patience = self.patience - 1
        if self.patience < 0 then self:enter(PATROL) end
    elseif state == PATROL then
        if self:roll(6) == 0 then self.distance = 10; self:enter(CHASE) end
    elseif state == CHASE then
        self.distance = self.distance - self:roll(4)
        if self.distance <= 0 then self:enter(ATTACK) end
    elseif state == ATTACK then
        broadcast(self.on_struck, self:roll(5))
        self.health = self.health - 3
        if self.health < 8 then self:enter(FLEE) end
    else
        self.health = self.health + 2
        if self.health >= 20 then self:enter(IDLE) end
    end
end

---@param size integer
---@return integer
return function(size)
    local totals, agents = { changes = 0, damage = 0 }, {}
    local function count(to) totals.changes = totals.changes + to end
    local function suffer(amount) totals.damage = totals.damage + amount end
    for number = 1, 1000 do
        local one = setmetatable({ state = IDLE, patience = 0, distance = 0, health = 20, seed = number, on_struck = { suffer } }, Agent)
        one.on_changed = { count, function() one.patience = one:roll(8) end }
        agents[number] = one
    end
    for _ = 1, size do
        for index = 1, #agents do agents[index]:think() end
    end
    return totals.changes + totals.damage
end
