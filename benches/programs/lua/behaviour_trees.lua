local SUCCESS, FAILURE, RUNNING = 0, 1, 2

local function class()
    local methods = {}
    methods.__index = methods
    return methods, function(fields) return setmetatable(fields, methods) end
end

local Agent, agent = class()

function Agent:roll(sides)
    self.seed = self.seed * 16807 % 2147483647
    return self.seed % sides
end

local Sequence, sequence = class()

function Sequence:tick(who)
    for _, child in ipairs(self.children) do
        local outcome = child:tick(who)
        if outcome ~= SUCCESS then return outcome end
    end
    return SUCCESS
end

local Selector, selector = class()

function Selector:tick(who)
    for _, child in ipairs(self.children) do
        local outcome = child:tick(who)
        if outcome ~= FAILURE then return outcome end
    end
    return FAILURE
end

local Condition, condition = class()

function Condition:tick(who) return self.test(who) and SUCCESS or FAILURE end

local Action, action = class()

function Action:tick(who)
    self.act(who)
    return SUCCESS
end

local Cooldown, cooldown = class()

function Cooldown:tick(who)
    local left = who.memory[self.key] or 0
    who.memory[self.key] = left > 0 and left - 1 or self.turns
    return left > 0 and FAILURE or self.child:tick(who)
end

local Walk, walk = class()

function Walk:tick(who)
    local x, y = who.goal_x - who.x, who.goal_y - who.y
    local distance = math.sqrt(x * x + y * y)
    if distance <= self.speed then
        who.x, who.y = who.goal_x, who.goal_y
        return SUCCESS
    end
    local share = self.speed / distance
    who.x, who.y = who.x + x * share, who.y + y * share
    return RUNNING
end

local function below(level) return condition({ test = function(who) return who.health < level end }) end
local function heal(amount) return action({ act = function(who) who.health = who.health + amount end }) end

---@param size integer
---@return number
return function(size)
    local fight = sequence({ children = {
        condition({ test = function(who) return who:roll(4) == 0 end }),
        cooldown({ key = "strike", turns = 2, child = heal(-15) }),
        action({ act = function(who) who.memory.blows = (who.memory.blows or 0) + 1 end }),
    } })
    local wander = action({ act = function(who)
        who.goal_x = who:roll(40)
        who.goal_y = who:roll(40)
    end })
    local root = selector({ children = {
        sequence({ children = { below(30), cooldown({ key = "potion", turns = 8, child = heal(40) }) } }),
        sequence({ children = { below(15), heal(2) } }),
        fight,
        sequence({ children = { walk({ speed = 1.5 }), wander, heal(1) } }),
    } })
    local agents = {}
    for number = 1, 1000 do
        agents[number] = agent({ x = 0, y = 0, goal_x = 0, goal_y = 0, health = 100, memory = {}, seed = number })
    end
    for _ = 1, size do
        for _, one in ipairs(agents) do root:tick(one) end
    end
    local total = 0
    for _, one in ipairs(agents) do total = total + (one.health + (one.memory.blows or 0) + one.x) end
    return total
end
